"""From text to the columns of a table: its header, its clock, and which device each reading is of."""
