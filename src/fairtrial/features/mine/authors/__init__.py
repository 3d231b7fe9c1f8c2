"""`mine --with ARM`: one of the user's agents proposes what rules cannot, and a run accepts it."""
