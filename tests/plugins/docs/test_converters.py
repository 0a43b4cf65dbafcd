"""What each converter keeps of a file, as the page that the parser makes of it. The samples are fictional."""

import io
import random
import zipfile

import pytest
from pptx import Presentation

from regleta_docs.adapters.documents import docx, html, office, pptx, rst, text
from regleta_docs.adapters.documents.formats import ConversionError
from regleta_docs.adapters.markdown import MarkdownParser

CONVERTERS = {".txt": text, ".rst": rst, ".html": html, ".docx": docx, ".pptx": pptx}
PARSER = MarkdownParser()


@pytest.fixture
def page_of(tmp_path):
    def convert(name, content):
        file = tmp_path / name
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        document = CONVERTERS[file.suffix].convert(file)
        return PARSER.parse_places(name, document.places, document.title)

    return convert


def outline(page):
    return [(section.level, section.heading) for section in page.sections if section.level]


def archive(parts):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in parts.items():
            packed.writestr(name, content)
    return stream.getvalue()


def word(body, styles="", footnotes="", numbering=""):
    namespaces = (
        'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
        'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math"'
    )
    parts = {
        "document": f"<w:body>{body}</w:body>",
        "styles": styles,
        "footnotes": footnotes,
        "numbering": numbering,
    }
    return archive(
        {f"word/{name}.xml": f"<w:{name} {namespaces}>{xml}</w:{name}>" for name, xml in parts.items()}
    )


def run(words, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{words}</w:t></w:r>'


def paragraph(content, style="", properties=""):
    styled = f'<w:pStyle w:val="{style}"/>' if style else ""
    return f"<w:p><w:pPr>{styled}{properties}</w:pPr>{content if '<' in content else run(content)}</w:p>"


def style(key, name, more="", kind="paragraph"):
    return f'<w:style w:type="{kind}" w:styleId="{key}"><w:name w:val="{name}"/>{more}</w:style>'


def saved(deck):
    stream = io.BytesIO()
    deck.save(stream)
    return stream.getvalue()


def test_text_has_underlined_headings_and_no_other_markup(page_of):
    source = "Boiler\n======\n\n# root only\nset max_heat <!-- not hidden -->\n\nValves\n------\nTurn left.\n"
    page = page_of("notes.txt", source.replace("\n", "\r\n").encode("utf-8-sig"))

    assert (page.title, outline(page)) == ("Boiler", [(1, "Boiler"), (2, "Valves")])
    assert "# root only\nset max_heat <!-- not hidden -->" in page.text


@pytest.mark.parametrize("name", ["a.txt", "a.html", "a.docx"])
def test_text_that_looks_like_markup_neither_makes_nor_hides_a_heading(page_of, name):
    pieces = [
        "# a",
        "##",
        "```",
        "~~~",
        "<!--",
        "-->",
        "<script>",
        "<h2>a</h2>",
        "--",
        "=",
        "{/*",
        "*/}",
        "- ",
        "> ",
    ]
    chance = random.Random(1)
    for _ in range(25):
        lines = ["".join(chance.choices(pieces, k=chance.randint(1, 2))) for _ in range(4)]
        escaped = [line.replace("<", "&lt;") for line in lines]
        content = {
            "a.txt": "\n".join(["one", "two", *lines, "", "End", "===", "kept -->"]),
            "a.html": f"<p>{'<br>'.join(escaped)}<h1>End</h1>kept -->",
            "a.docx": word(
                "".join(map(paragraph, escaped)) + paragraph("End", "Heading1") + paragraph("kept -->")
            ),
        }[name]
        page = page_of(name, content)

        assert outline(page) == [(1, "End")], lines
        assert all(line.strip() in page.text.replace("\\", "") for line in [*lines, "kept"]), lines


def test_html_keeps_what_a_reader_sees(page_of):
    page = page_of(
        "boiler.html",
        """<!doctype html><title>Plant : Boiler care</title><style>p { color: secret }</style>
        <nav>secret</nav><script>secret()</script><template><p>secret</p></template><!-- secret -->
        <h1>Boiler care<a class="headerlink" href="#top">¶</a></h1>
        <p hidden>secret</p><div style="DISPLAY: none"><h2>secret</h2></div>
        <p>Set <b>max</b>_heat<span>-</span>2 to 10<sup>3</sup>, as <a href="a b.html">shown</a>.
        <img alt="A valve" src="data:image/png;base64,secret"><a href="data:text/plain,secret">Save</a>
        <div role="tabpanel" hidden>On Windows</div>
        <table><tr><td><section id="setup"><h2>The __init__ of<br>List&lt;T&gt;</h2></section></table>
        <pre>```\n# a comment</pre><h3><a name="last">Last</a></h3>""",
    )

    assert page.title == "Boiler care"
    assert outline(page) == [(1, "Boiler care"), (2, "The __init__ of List<T>"), (3, "Last")]
    assert "setup" in page.sections[1].anchors
    assert "secret" not in page.text
    assert "Set max_heat-2 to 10^3, as [shown](a%20b.html)." in page.text
    assert all(words in page.text for words in ["A valve", "Save", "On Windows"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.html", "<strike>20</strike> 25"),
        ("a.html", '<span style="text-decoration: line-through">20</span> 25'),
        ("a.docx", word(paragraph(run("20", '<w:strike w:val="0"/><w:dstrike/>') + run(" 25")))),
    ],
    ids=["tag", "style", "double"],
)
def test_struck_text_reads_as_struck(page_of, name, content):
    assert page_of(name, content).text.strip() == "~~20~~ 25"


def test_a_footnotes_number_is_no_part_of_its_first_word(page_of):
    page = page_of("a.html", '<p><a class="sdfootnotesym" href="#sdfootnote1anc">1</a>Working days.')

    assert page.text.strip() == "1 Working days."


def test_a_value_stays_under_its_header_beside_merged_cells(page_of):
    page = page_of(
        "prices.html",
        "<table><tr><td colspan=2>Part<td>Price<tr><td rowspan=2>Valve<td>a|b<td>3<tr><td>large<td>5</table>",
    )

    assert page.text.strip().split("\n") == [
        "| Part |  | Price |",
        "| --- | --- | --- |",
        r"| Valve | a\|b | 3 |",
        "| Valve | large | 5 |",
    ]


@pytest.mark.parametrize(
    ("declared", "encoding", "words"),
    [
        ("windows-1251", "cp1251", "Отпуск"),
        ("shift_jis", "shift_jis", "休暇の規則"),
        ("iso-8859-1", "cp1252", "“café” 5 €"),
        ("windows-1252", "utf-8", "café"),
        ("unicode", "utf-16", "café"),
    ],
)
def test_html_is_read_in_its_encoding(page_of, declared, encoding, words):
    page = page_of("a.html", f'<meta charset="{declared}"><title>{words}</title><p>{words}'.encode(encoding))

    assert (page.title, page.text.strip()) == (words, words)


SPHINX = """
Boiler
======

Call :py:func:`~plant.set_heat`, as :ref:`the guide <guide>` says of |product| and missing_.

.. a secret comment

.. versionadded:: 2.0
   Heat is *capped*.

.. py:function:: vent(seconds)
   :noindex:

   Opens the valve.

Use
---

.. code-block:: python
   :linenos:

   # warm up

=== ===
a   b
ragged row
=== ===
"""


def test_sphinx_markup_keeps_its_text_and_adds_no_errors(page_of):
    page = page_of("boiler.rst", SPHINX)

    assert (page.title, outline(page)) == ("Boiler", [(1, "Boiler"), (2, "Use")])
    assert page.sections[0].text.strip().split("\n\n")[1:] == [
        "Call `plant.set_heat`, as the guide says of |product| and missing_.",
        "Versionadded: 2.0 Heat is capped.",
        "Function: vent(seconds)",
        "Opens the valve.",
    ]
    assert page.sections[1].text.strip().split("\n\n")[1:] == [
        "```\n# warm up\n```",
        "```\n=== ===\na   b\nragged row\n=== ===\n```",
    ]


def test_restructuredtext_reads_no_other_file(page_of, tmp_path, monkeypatch):
    other = tmp_path / "other.svg"
    other.write_text("<p>secret</p>")
    (tmp_path / "docutils.conf").write_text("[general]\nlanguage_code: de\nsmart_quotes: yes\n")
    monkeypatch.chdir(tmp_path)
    directives = [
        f"include:: {other}",
        f"literalinclude:: {other}",
        f"image:: {other}\n   :loading: embed",
        *(
            f"{name}\n   {option}"
            for name in ["raw:: html", "csv-table::"]
            for option in [f":file: {other}", f":url: {other.as_uri()}"]
        ),
    ]

    page = page_of("a.rst", '"Kept"\n\n' + "\n\n".join(f".. {each}" for each in directives))

    assert page.text.strip() == '"Kept"'


def test_word_headings_come_from_styles_in_any_language_and_from_outline_levels(page_of):
    styles = [
        style("Titel", "Title"),
        style("berschrift1", "heading 1"),
        style("Klausel", "Klausel", '<w:pPr><w:outlineLvl w:val="1"/></w:pPr>'),
        style("Anhang", "Anhang", '<w:basedOn w:val="Klausel"/>'),
        style(
            "Inhalt",
            "TOC Heading",
            '<w:basedOn w:val="berschrift1"/><w:pPr><w:outlineLvl w:val="9"/></w:pPr>',
        ),
    ]
    body = [
        paragraph("Entwurf"),
        paragraph("Handbuch", "Titel"),
        paragraph("Inhalt", "Inhalt"),
        paragraph("Urlaub", "berschrift1"),
        paragraph("Antrag", "Anhang"),
        paragraph("Frist", properties='<w:outlineLvl w:val="2"/>'),
    ]

    page = page_of("a.docx", word("".join(body), "".join(styles)))

    assert page.title == "Handbuch"
    assert outline(page) == [(1, "Handbuch"), (1, "Urlaub"), (2, "Antrag"), (3, "Frist")]


def test_a_word_document_reads_as_it_would_be_printed(page_of):
    cells = "".join(f"<w:tc>{paragraph(each)}</w:tc>" for each in ["Part", "Price"])
    body = [
        paragraph("One", "Heading1"),
        paragraph(
            run("max_days is ")
            + f"<w:del>{run('secret')}</w:del><w:ins>{run('25')}</w:ins>"
            + run("secret", "<w:vanish/>")
            + run("secret", '<w:rStyle w:val="Aside"/>')
            + '<w:fldSimple><w:r><w:rPr><w:vanish w:val="0"/></w:rPr><w:t> in Spain</w:t></w:r></w:fldSimple>'
            + '<w:r><w:footnoteReference w:id="1"/></w:r>'
        ),
        paragraph("secret", "Guidance"),
        paragraph("Two", "Heading1"),
        paragraph("<m:oMath><m:r><m:t>x=2</m:t></m:r></m:oMath>"),
        f"<w:tbl><w:tr>{cells}</w:tr></w:tbl>",
    ]
    hidden = "<w:rPr><w:vanish/></w:rPr>"
    styles = style("Aside", "Aside", hidden, "character") + style("Guidance", "Guidance", hidden)
    footnote = (
        f'<w:footnote w:id="1">{paragraph(run("Working days.") + run("secret", "<w:vanish/>"))}</w:footnote>'
    )

    page = page_of("Leave.docx", word("".join(body), styles, footnote))

    assert page.title == "Leave"
    assert page.text.strip().split("\n\n") == [
        "# One",
        "max_days is 25 in Spain[1]",
        "# Two",
        "x=2",
        "| Part | Price |\n| --- | --- |",
        "1. Working days.",
    ]


@pytest.mark.parametrize("is_strict", [False, True])
def test_a_word_document_keeps_only_the_formatting_that_changes_its_meaning(page_of, is_strict):
    def cell(words, properties=""):
        return f'<w:tc><w:tcPr><w:shd w:fill="EEEEEE"/>{properties}</w:tcPr>{paragraph(words)}</w:tc>'

    split = run("Hol", "<w:b/>") + "<w:proofErr/>" + run("i", '<w:lang w:val="en"/>') + run("day: ")
    marked = run("20", "<w:i/><w:strike/>") + run(" 10") + run("3", '<w:vertAlign w:val="superscript"/>')
    rows = [
        cell("Part", '<w:gridSpan w:val="2"/>') + cell("Price"),
        cell("Valve", '<w:vMerge w:val="restart"/>') + cell("small") + cell("3"),
        cell("", "<w:vMerge/>") + cell("large") + cell("5"),
    ]
    table = "".join(f"<w:tr>{row}</w:tr>" for row in rows)
    content = word(paragraph(split + marked + run("secret", "<w:vanish/>")) + f"<w:tbl>{table}</w:tbl>")
    if is_strict:
        names = b"schemas.openxmlformats.org/wordprocessingml/2006", b"purl.oclc.org/ooxml/wordprocessingml"
        with zipfile.ZipFile(io.BytesIO(content)) as packed:
            content = archive({name: packed.read(name).replace(*names) for name in packed.namelist()})

    assert page_of("a.docx", content).text.strip().split("\n") == [
        "Holiday: ~~20~~ 10^3",
        "",
        "| Part |  | Price |",
        "| --- | --- | --- |",
        "| Valve | small | 3 |",
        "| Valve | large | 5 |",
    ]


def test_word_clauses_have_the_numbers_that_word_shows(page_of):
    levels = "".join(
        f'<w:lvl w:ilvl="{depth}"><w:numFmt w:val="{kind}"/><w:lvlText w:val="{label}"/></w:lvl>'
        for depth, (kind, label) in enumerate(
            [("decimal", "%1."), ("decimal", "%1.%2"), ("lowerRoman", "(%3)")]
        )
    )
    restart = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="7"/></w:lvlOverride>'
    numbering = f'<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>' + "".join(
        f'<w:num w:numId="{key}"><w:abstractNumId w:val="0"/>{more}</w:num>'
        for key, more in [(1, ""), (2, restart)]
    )

    def item(words, depth, key=1, name="", more=""):
        return paragraph(
            words, name, f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{key}"/></w:numPr>{more}'
        )

    body = [
        item("Leave", 0, name="Heading1"),
        item("Pay", 0),
        item("Monthly", 1),
        item(f"<w:del>{run('secret')}</w:del>", 1, more="<w:rPr><w:del/></w:rPr>"),
        item("Bonus", 1),
        item("In May", 2),
        paragraph("An aside."),
        item("Notice", 0),
        item("Written", 1),
        item("Annex", 0, key=2),
    ]

    page = page_of("a.docx", word("".join(body), numbering=numbering))

    assert page.text.strip().split("\n\n") == [
        "# 1. Leave",
        "2. Pay\n   2.1 Monthly\n   2.2 Bonus\n      (i) In May",
        "An aside.",
        "3. Notice\n   3.1 Written\n7. Annex",
    ]


def test_each_shown_slide_is_a_place_with_its_number_in_the_deck(page_of):
    deck = Presentation()
    first, hidden, last = (deck.slides.add_slide(deck.slide_layouts[layout]) for layout in (1, 1, 6))
    first.shapes.title.text = "Boiler\vcare"
    first.placeholders[1].text = "# of max_heat"
    first.notes_slide.notes_text_frame.text = "Mention the valve."
    hidden.shapes.title.text = "secret"
    hidden.element.set("show", "0")
    last.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    unseen = last.shapes.add_textbox(0, 0, 9, 9)
    unseen.text = "secret"
    unseen.element.xpath(".//p:cNvPr")[0].set("hidden", "1")
    table = last.shapes.add_table(2, 2, 0, 0, 9, 9).table
    table.cell(0, 0).merge(table.cell(1, 0))
    table.cell(0, 0).text, table.cell(0, 1).text, table.cell(1, 1).text = "Valve", "3", "5"

    page = page_of("a.pptx", saved(deck))

    assert page.title == "Boiler care"
    assert [(section.place, section.text.strip()) for section in page.sections] == [
        ("slide 1", "# Boiler care\n\n- \\# of max_heat\n\nSpeaker notes:\n\nMention the valve."),
        ("slide 3", "# Slide 3\n\nGrouped\n\n| Valve | 3 |\n| --- | --- |\n| Valve | 5 |"),
    ]


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.txt", "café".encode("cp1252"), "save it as UTF-8"),
        ("a.rst", "text".encode("utf-16-le"), "save it as UTF-8"),
        ("a.txt", b" \n", "it has no text"),
        ("a.html", b"<script>render()</script>", "it has no text"),
        ("a.html", b"\x89PNG\0\0\0\rIHDR", "it is not HTML"),
        ("a.docx", b"", "it is empty"),
        ("a.docx", word(""), "it has no text"),
        ("a.docx", bytes.fromhex("d0cf11e0a1b11ae1") + bytes(504), "save it as .docx with no password"),
        ("a.pptx", bytes.fromhex("d0cf11e0a1b11ae1") + bytes(504), "save it as .pptx with no password"),
        ("a.pptx", saved(Presentation()), "no text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_served_gives_its_reason(page_of, name, content, reason):
    with pytest.raises(ConversionError, match=reason):
        page_of(name, content)


def test_only_text_counts_towards_the_size_of_an_office_file(page_of, monkeypatch):
    monkeypatch.setattr(office, "_LARGEST_XML_MB", 1)
    illustrated = io.BytesIO(word(paragraph("Kept")))
    with zipfile.ZipFile(illustrated, "a", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("word/media/image1.bmp", bytes(2**21))

    assert page_of("a.docx", illustrated.getvalue()).text.strip() == "Kept"
    with pytest.raises(ConversionError, match="it unpacks to more than 1 MB"):
        page_of("a.docx", word(" " * 2**21))
