from hypothesis import given
from hypothesis import strategies as st

from regleta_sql.adapters.mysql.statements import Syntax, bind, tokenize


@given(
    st.text("'\"`\\[]#-/*!;: \n\0av"),
    st.frozensets(st.sampled_from(["NO_BACKSLASH_ESCAPES", "ANSI_QUOTES", "MSSQL"])),
)
def test_any_text_is_bound_as_one_string(value, modes):
    syntax = Syntax(modes)
    tokens = tokenize(bind("SELECT :v, 1", {"v": value}, syntax), syntax)
    assert [token.kind for token in tokens] == ["word", "string", "symbol", "word"]
