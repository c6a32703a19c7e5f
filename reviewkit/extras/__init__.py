"""Optional parts, which the core never imports."""
