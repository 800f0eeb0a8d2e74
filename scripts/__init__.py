"""Programs that produce the constants which the package ships."""
