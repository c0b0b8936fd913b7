"""Read a page the way a browser would."""

from html.parser import HTMLParser


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self._words = [], []
        self.feed(html.replace("<wbr>", ""))
        self.text = " ".join(self._words)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        if self.lasttag not in ("style", "script"):
            self._words += data.split()

    def find(self, tag, kind=None):
        """The attributes of each element with this tag and, if given, exactly this class."""
        return [attrs for name, attrs in self.elements if name == tag and kind in (attrs.get("class"), None)]
