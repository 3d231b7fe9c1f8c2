"""`fairtrial leaderboard`: what a table of published scores can support."""
