"""The two exceptions that Hocket raises."""


class Refused(Exception):
    """Bad input, or a program that does something the explorer cannot control."""


class Violation(AssertionError):
    """A property of the program does not hold."""


class WrongLoop(Refused):
    """The program is for the other event loop."""
