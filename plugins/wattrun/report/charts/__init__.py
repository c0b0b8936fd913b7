"""The charts, as data. `templates/chart.html` draws them."""
