"""`fairtrial plan`: what a run would cost, and what it could detect."""
