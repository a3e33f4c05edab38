/* retrying.py for SPIN. Each statement is one step of a task there. */
byte value, ended;

active [CLIENTS] proctype client() {
    byte seen;
    do
    :: seen = value;
       atomic {
           if
           :: value == seen -> value++; ended++; break
           :: else -> seen = 0
           fi
       }
    od
}

init { ended == CLIENTS -> assert(value == CLIENTS) }
