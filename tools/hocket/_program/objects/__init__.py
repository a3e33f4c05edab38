"""Calls on one shared object, and the check that some order of them explains their results."""
