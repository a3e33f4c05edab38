"""`explore`, `prove` and `replay`: which runs to make, and the verdict."""
