"""Parse a rendered report."""

from html.parser import HTMLParser

MARKUP = '<img src="x" onerror="alert(1)">'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def find_blocks(report, chapter_name, block_name):
    """Return the tables or figures called `block_name` in a chapter of `report`."""
    (chapter,) = (chapter for chapter in report.chapters if chapter.name == chapter_name)
    blocks = (block for section in chapter.sections for block in section.blocks)
    return [block for block in blocks if getattr(block, "name", "") == block_name]
