"""Open trial results from any source, and estimate each arm's scores from them."""
