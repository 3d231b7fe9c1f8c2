"""`fairtrial check`: prove that good work passes each task, and that cheats do not."""
