"""The playground: `building` makes the site from `lessons`, and `session` runs in its worker."""
