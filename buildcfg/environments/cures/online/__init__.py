"""`--online`: finds releases on the user's index, and examines them before recommending one."""
