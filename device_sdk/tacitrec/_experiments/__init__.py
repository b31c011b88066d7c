"""Taking part in a site's experiments: joining one, its pages, and its bit. Nothing here sends."""
