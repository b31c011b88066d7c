"""Reading events and catalogs, from files as people have them."""
