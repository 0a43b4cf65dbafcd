"""The Markdown of site generators and wikis: titles, headings, anchors, and what a site would not show."""

import base64
import random

import pytest
from markdown_it import MarkdownIt

from regleta_docs.adapters.markdown import MarkdownParser, is_draft
from regleta_docs.domain.reading import headings, section_text

parser = MarkdownParser()
PAYLOAD = base64.b64encode(random.Random(0).randbytes(300)).decode()
WRAPPED = base64.encodebytes(random.Random(0).randbytes(300)).decode().strip()


def parse(text, path="Boiler repair.md"):
    return parser.parse(path, text)


def outline(text, path="a.md"):
    return [(each.level, each.section, each.anchor) for each in headings(parse(text, path))]


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("It leaks.\n\n## Solution\n", "Boiler repair"),
        ("It leaks.\n\n# Solution\n", "Boiler repair"),
        ("## Symptoms\n\n# Solution\n", "Boiler repair"),
        ("---\ntags: [home]\n---\n\n# Valve\n", "Valve"),
        ("<!-- licence -->\n\n[![CI](a.svg)](b) ![logo][l]\n\n# Valve\n", "Valve"),
        ('<p align="center">\n  <img src="a.png">\n</p>\n<h1 align="center">\n  Valve\n</h1>\n', "Valve"),
        ("import {\n  Tabs\n} from '@theme/Tabs';\nexport const a = 1;\n\n# Valve\n", "Valve"),
        ("---\ntitle:\n  en: No\n---\n# Valve\n", "Valve"),
        ("(valve)=\n[TOC]\n# Valve\n", "Valve"),
        ('{\n  "title": "Valve"\n}\n\n# No\n', "Valve"),
        ("+++\ntitle = '''Valve'''\n[menu]\ntitle = 'No'\n+++\n# No\n", "Valve"),
        ("---\ntitle: The long\n  valve\n...\n# No\n", "The long valve"),
    ],
)
def test_a_page_is_titled_by_its_file_unless_it_opens_with_a_title(text, title):
    assert parse(text).title == parser.title("Boiler repair.md", text) == title


@pytest.mark.parametrize(
    "text",
    [
        "## Getting started {#install}",
        "## Getting started { #install }",
        "## Getting started {/* #install */}",
        "## Getting started <!-- #install -->",
        "## Getting started \\{#install}",
        '## Getting started {: .wide #install data-toc-label="Go" }',
        "## Getting started ## {#install}",
        "## Getting started {#install} ##",
        '## Getting started {id="install"}',
        "## Getting started {% #install %}",
        "## Getting started [#install]",
        "## Getting started ^install",
        "## Getting started\n{: #install}",
        "{: #install}\n## Getting started",
        "(install)=\n\n## Getting started",
        '<a name="install"></a>\n## Getting started',
        '<span id="install" hidden></span>\n## Getting started',
        '<a id="install"></a>## Getting started',
        '## <a id="install"></a>Getting started',
        '<h2 id="install">Getting <b>started</b></h2>',
        '<p>Next:</p><h2 id="install">Getting started</h2>',
        "Getting started {#install}\n---",
        '## :material-run:{ .lg } Getting started <Badge text="new" n={1 + 1} /> {#install}',
        "## [[Setup|Getting]] [started][ref] {{< badge >}} {#install}",
    ],
)
def test_a_heading_has_its_text_and_its_anchor(text):
    text = f"Intro.\n\n{text}\n\nRun it.\n\n## Next\n"
    assert outline(text) == [(2, "Getting started", "install"), (2, "Next", "")]
    assert section_text(parse(text), "#install").endswith("\nRun it.\n\n")


@pytest.mark.parametrize(
    "heading", ["GET /users/{id}", "C#", "Use {{ name }}", "a[0][1]", "<Tabs>", "2 ^ 8", "Fix [#12]"]
)
def test_a_heading_keeps_what_only_looks_like_markup(heading):
    assert outline(f"## {heading}\n") == [(2, heading, "")]


@pytest.mark.parametrize(
    "around",
    [
        '<div align="center">\n<img src="a.png">\n</div>\n@',
        "<details>\n<summary>More</summary>\n@\n</details>",
        "<br>\n@",
        '<p>\n  <a href="a">Guide</a>\n  -\n</p>\n@',
        "<img\n  src=a.png>\n---\n@",
        '<Tabs>\n  <TabItem value="a">\n\n    @\n\n  </TabItem>\n</Tabs>',
        ":::tip\nText\n:::\n@",
        "/// note\nText\n///\n@",
        '--8<-- "a.md"\n@',
        "{{< note >}}\nText\n{{< /note >}}\n@",
        "| a |\n| - |\n| b |\n@",
        "```{note}\n@\n```",
        "- item\n\n  ```\n  never closed\n\n@",
        "!!! note\n\n    ```sh\n    # comment\n    ```\n@",
        "{% highlight sh %}\n# comment\n{% endhighlight %}\n@",
        "$$\na\n=\nb\n$$\n@",
        "<!-- note -->\n@",
        "Open it with <!-- and go on.\n\n@\n\nClose it with -->.",
        "Text\n\n    # comment\n\n> # Quoted\n\n@",
    ],
)
@pytest.mark.parametrize("heading", ["## Kept", "Kept\n----", "<h2>Kept</h2>"])
def test_no_heading_is_lost_to_markup_beside_it(around, heading):
    assert outline(around.replace("@", heading)) == [(2, "Kept", "")]


def test_a_tab_may_hold_a_heading():
    assert outline('=== "Linux"\n\n    ## Kept\n\n        # code\n') == [(2, "Kept", "")]


def test_plain_markdown_has_the_headings_that_commonmark_gives_it():
    blocks = ["# a", "## b ##", "c\n===", "d\ne\n---", "text", "---", "- f\n- g", "> h", "1. i\n\n   j"]
    blocks += [
        "```\n# k\n```",
        "~~~~\n~~~\n# l\n~~~~",
        "p\n\n    # m",
        "- n\n---",
        "####### o",
        "> ```\n> # q",
    ]
    chance = random.Random(0)
    for _ in range(100):
        text = "\n\n".join(chance.choices(blocks, k=6))
        expected = [int(each.tag[1]) for each in MarkdownIt().parse(text) if each.type == "heading_open"]
        assert [level for level, _, _ in outline("\n.\n\n" + text)] == expected, text


@pytest.mark.parametrize(
    "comment",
    [
        "<!-- secret -->",
        "<!--\nsecret\n\n# secret\n```\n-->",
        "{/* secret */}",
        "{/*\n## secret\n\n*/}",
        "{% comment %}\n\nsecret\n{% endcomment %}",
        "{%- # secret -%}",
        "{# secret #}",
        "{::comment}\nsecret\n{:/comment}",
        "%%secret%%",
        "%%\nsecret\n\n# secret\n%%",
        "[//]: # (secret)",
        "<script setup>\nsecret\n</script>",
        "<style>\n#secret {}\n</style>",
        "<div hidden>secret</div>",
        "<DIV class=a HIDDEN=''>\n\n## secret\n\n<div>secret</div>\n\nsecret\n</DIV>",
        '<section\n  title="a > b" style="color: red; DISPLAY : none">\nsecret\n</section>',
        "<div hidden>\n\n```html\n</div>\n```\n`</div>` <!-- </div> --> secret\n</div>",
        "<div onClick={() => go()} style={{ display: 'none' }}>secret</div>",
        '<p className="hidden">secret</p>',
        "<Note hidden={true}>secret</Note>",
        "<span style='visibility:hidden'>secret</span>",
        "<template>\n<template>a</template>\n\nsecret\n</template>",
        "<noscript>secret</noscript>",
        "<pre hidden>\nsecret\n</pre>",
        '<input type="hidden" value="secret">',
        '<img hidden alt="secret" />',
    ],
)
@pytest.mark.parametrize(
    "around",
    [
        "@\nShown.\n",
        "A ` tick.\n\n@\nShown `code`.\n",
        "!!! note\n\n    @\nShown.\n",
        "1. Step\n\n    @\nShown.\n",
        "```{note}\n@\n```\nShown.\n",
        "<Tabs>\n\n    @\n</Tabs>\n",
    ],
)
def test_comments_are_left_out(comment, around):
    page = parse(around.replace("@", comment))
    assert page.text == around.replace("    @\n", "").replace("@\n", "")
    assert "secret" not in repr(page)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("# Pay <!-- secret -->\n", "# Pay \n"),
        ("a <!-- secret\n\nsecret --> b %% secret %% c", "a  b  c"),
        ("`a\nb` <!-- secret --> `c`", "`a\nb`  `c`"),
        ("<div>\n\n    <!-- secret -->\n</div>", "<div>\n\n</div>"),
        ("a\n\n<!-- secret\nsecret ->\n\n## b\n", "a\n\n\n## b\n"),
        ("- <!-- secret\n- b\n", "- \n- b\n"),
        ("a <!-- secret\n```\nsecret\n```\n--> b", "a  b"),
        ("a <!-- it`s secret --> `b`", "a  `b`"),
        ("{# opens one.\n\n{# secret #}\nb", "{# opens one.\n\nb"),
        ("[note]: <> (secret\nsecret)\nb (c)", "b (c)"),
        ("(label)=\n% secret\na", "(label)=\na"),
        ("a <!-- old\n\n## secret\n-->\nb %%\n\nsecret\n%%", "a \nb "),
        ("Open with <!-- so:\n\n## A\n\n<!-- secret -->\n", "Open with <!-- so:\n\n## A\n\n"),
        ("%%\nsecret\n%% a %%SECRET%%", " a "),
        ("a <!--> b", "a  b"),
        ("# Pay <span hidden>secret</span>\n", "# Pay \n"),
        ("a <span hidden>secret\n\nb", "a \n\nb"),
        ("a <span hidden>secret\n\n## B\n\n<span>c</span>", "a \n\n## B\n\n<span>c</span>"),
        ("<span hidden>secret\n\n## B\n\n`</span>`", "\n## B\n\n`</span>`"),
        ("<p hidden>secret\n\n## B\n\n<p>c</p>", "\n## B\n\n<p>c</p>"),
        ("a <div hidden>secret\n\n## B\n\n<div>c</div>", "a \n\n## B\n\n<div>c</div>"),
        ("a\n\n<div hidden>secret\n\nsecret<div>secret</div>", "a\n\n"),
        ("a <noscript>\n\n`</noscript>` <noscript>secret</noscript>", "a <noscript>\n\n`</noscript>` "),
        ("a <div hidden>\n\nsecret\n\n</div> b", "a  b"),
        ("a\n\n<div hidden>\n\n## secret\n", "a\n\n"),
        ("<ul><li hidden>secret<ul><li>secret</ul><li>a</ul>", "<ul><li>a</ul>"),
        ("<tr><td>a<td hidden>secret</tr>b", "<tr><td>a</tr>b"),
        ("A <template> is inert.\n\n<template>secret</template>b", "A <template> is inert.\n\nb"),
    ],
)
def test_the_text_around_a_comment_stays(text, shown):
    assert parse(text).text == shown


@pytest.mark.parametrize(
    "text",
    [
        "```html\n<!-- a -->\n{/* b */}\n```\n",
        "````\n```\n<!-- a -->\n```\n````\n",
        "- ```\n  <!-- a -->\n  ```\n",
        "> ~~~\n> <!-- a -->\n> ~~~\n",
        '=== "Tab"\n\n    ```\n    <!-- a -->\n    ```\n',
        "Text\n\n    <!-- a -->\n",
        "Write `<!-- a -->`, ``a ` %% b %%`` or \\<!-- c -->.",
        "From 10%% to 20%%, and {#id} with <script> tags.",
        "LIKE '%%a%%' or <code>%%b%%</code>",
        "% of staff\n\nimport a from 'b'\n",
        "```\n![a](data:image/png;base64,AAAA)\n```\n",
    ],
)
def test_code_keeps_its_comments(text):
    assert parse(text).text == text


@pytest.mark.parametrize(
    "text",
    [
        "%% is the remainder.\n\n## R\n\nSo five %% two is one.\n",
        "In R, a %% b is not 12 %% 5.",
        "%%time times a cell.\n\n%%bash runs it.\n",
        "Use %%time or %%timeit.",
        "%% A comment of LaTeX\n%% and another\n",
        "Dear %%first_name%%, set %%JAVA_HOME%% where name LIKE %%son%%.",
        "%% stray\n\n```mermaid\ngraph\n%%\n```\n",
        "<script> is banned.\n\n## Why\n\n```html\n</script>\n```\n",
        "- <style> is banned.\n\nSo is `</style>`.\n",
        "Put <script> before `</script>`.",
        "{# opens one.\n\n```\n#}\n```\n",
        "Count with ${# a} and trim with ${b#}.",
        "Open with <!-- and\n\nclose with `-->`.",
        "Comment -> <!-- and so on\n",
        'Start with "data:image/png;base64," or data:image/gif;base64, then add (data:, say) bytes.',
        "```{python}\n1\n```\n\n% of staff\n",
        "Give it <path of a hidden file> and go on.",
        "Give it <a hidden file> and go on.\n\n## Next\n\nSee <a href='b'>this</a>.",
        "<template> is inert.\n\n## Why\n\n```html\n</template>\n```\n",
        "Write `<div hidden>a</div>`.\n\n```\n<p hidden>b</p>\n```\n\n    <p hidden>c</p>\n",
    ],
)
def test_prose_may_mention_the_marks_of_comments(text):
    assert parse(text).text == text


@pytest.mark.parametrize(
    "tag",
    [
        'div aria-hidden="true" title="a hidden cost"',
        'div style="overflow: hidden; border: none"',
        'div class="hidden md:block"',
        'div role="tabpanel" hidden',
        'div hidden="until-found"',
        "div hidden={false}",
        "template #footer",
        "Template",
    ],
)
def test_an_element_that_a_reader_can_see_stays(tag):
    text = f"<{tag}>\nShown.\n</{tag.split()[0]}>\n"
    assert parse(text).text == text


def test_an_underlined_heading_may_be_all_in_a_tag():
    assert outline("<b>Pay</b>\n===\n\n## Bonus {-}\n") == [(1, "Pay", ""), (2, "Bonus", "")]


def test_mdx_loses_its_imports_and_exports():
    exports = "export const a = {\n  b: 1,\n\n  c: 2\n};\nexport default function A() {}\n"
    assert parse(exports + "\nexport rules apply\n", "a.mdx").text == "\nexport rules apply\n"
    assert (
        parse("import {\n A } from 'a';\nimport './b.css'\n\nimport duty\n", "a.mdx").text
        == "\nimport duty\n"
    )


@pytest.mark.parametrize(
    "image", ["![door](@)", '![door](@ "Door")', "[door]: <@>", '<img alt="door" src="@">', "<img src='@'>"]
)
@pytest.mark.parametrize("payload", [PAYLOAD, WRAPPED, PAYLOAD * 9], ids=["short", "wrapped", "long"])
def test_an_inline_image_loses_its_bytes(image, payload):
    text = image.replace("@", f"data:image/png;base64,{payload}") + "\nAfter\n"
    expected = image.replace("@", "…") + "\nAfter\n"
    assert parse(text).text == expected
    assert parser.parse_places("a.docx", [("", text)]).text == expected + "\n"


def test_an_inline_image_may_have_a_name_and_escapes():
    assert parse("![a](data:image/png;name=a%20b.png;base64,AA\\_B%2B==)").text == "![a](…)"


def test_an_inline_image_need_not_be_base64():
    text = "<img src=\"data:image/svg+xml;utf8,<svg a='b'/>\"> ![a](data:image/svg+xml,%3Csvg%20f(1)) b"
    assert parse(text).text == '<img src="…"> ![a](…) b'


@pytest.mark.parametrize(
    ("text", "draft"),
    [
        ("---\ndraft: true\n---\n", True),
        ('---\ntitle: a: [b\n"Draft": "Yes" # soon\n---\n', True),
        ("---\n\n# note\ndraft: true\n---", True),
        ("---\npublished: false\n---\n", True),
        ("---\ntags:\n  [pay]\ndraft: true\n---\n", True),
        ("---\nunlisted: true\n---\n", True),
        ("+++\n  draft = true\n  title = 'a'\n+++\n", True),
        ("+++\ntitle='a'\n  draft=true\n+++\n", True),
        ('{ "draft": true }\n', True),
        ("---\ndraft: false\n---\ndraft: true\n", False),
        ("---\nreview:\n  draft: true\n---\n", False),
        ("+++\n[params]\ndraft = true\n+++\n", False),
        ("---\npublished: 2024-01-01\n---\n", False),
        ("```\n---\ndraft: true\n---\n```", False),
    ],
)
def test_drafts(text, draft):
    assert is_draft(text) is draft


def test_a_section_runs_on_across_places():
    places = [("page 1", "# Pay\n\n## Bonus\n\nOne"), ("page 2", ""), ("page 3", "Two %%a%%\n\n## Leave")]
    page = parser.parse_places("a.pdf", places)
    assert page.title == "Pay"
    assert [each.place for each in headings(page)] == ["page 1", "page 1", "page 3"]
    assert section_text(page, "Bonus") == "## Bonus\n\nOne\n\nTwo %%a%%\n\n"


async def test_hidden_text_is_hidden_from_every_tool_and_an_anchor_picks_one_section(manual):
    second = "## Example {#second}\n\n![door](@)\n"
    text = "# Pay\n<!--\n## Layoffs\n-->\n## Example\n\nOne.\n\n" + second
    text = text.replace("@", "data:image/png;base64," + "tax/SSO+" * 12_000)
    async with manual({"a.md": text.replace("\n", "\r\n")}) as client:

        async def call(tool, **arguments):
            return (await client.call_tool(tool, arguments)).structured_content

        for query, total in {"layoffs": 0, "layofs": 0, "tax": 0, "SSO": 0, "door": 1}.items():
            found = await call("search-manual", query=query)
            assert (found["total"], found["notes"]) == (total, [])
        [resource] = (await client.read_resource("manual://page/a.md")).contents
        assert resource.text == "# Pay\n## Example\n\nOne.\n\n" + second.replace("@", "…")
        assert (await call("outline", page="a.md"))["headings"][-1]["anchor"] == "second"
        read = await call("read", page="a.md", section="second")
        assert (read["section"], read["text"]) == ("Example", second.replace("@", "…"))


@pytest.mark.parametrize(("settings", "served"), [({}, ["a.md"]), ({"drafts": True}, ["a.md", "b.md"])])
async def test_drafts_are_served_only_when_asked_for(serve_plugin, folder, caplog, settings, served):
    root = folder({"a.md": "Pay", "b.md": "\ufeff+++\r\ndraft = true\r\n+++\r\nPay"})
    async with serve_plugin("docs", {"path": root, **settings}, name="manual") as client:
        assert [each.name for each in (await client.list_resources()).resources] == served
        found = (await client.call_tool("search-manual", {"query": "pay"})).structured_content
        assert (found["total"], found["notes"]) == (len(served), [])
    assert "b.md" not in caplog.text
