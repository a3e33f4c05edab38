"""Which variables, attributes and items each step of a replay read and wrote, and at which line.

A comparison of states can tell that `balance` changed, but not who read it, nor that a lost update
stored the value that was there already. So the replay is traced, as a debugger would trace it.
`sites` finds the instructions that matter, `operands` works out what one of them acts on, `log`
keeps what happened, and `tracing` ties them to the interpreter. Objects are read through the state
walker's facets, which run none of the program's code. A search never comes here.
"""
