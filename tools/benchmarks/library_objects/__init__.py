"""`hocket.explore_object` on the shared objects of public libraries."""
