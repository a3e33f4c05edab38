"""The protocols that span several actors.

Each step calls the next through `tree.design`, so that one can be replaced. Those that change
anything run under `perform`, in a task that no caller can cancel.
"""
