"""All that Moor knows of a provider is in the provider table, so no other code spells a provider's name."""

import re

TABLE = "src/plan/providers.cpp"
# These name providers and decide nothing by it: the codec's dictionary only makes the names short.
EXEMPT = {TABLE, "src/util/codec.cpp"}
# Moor's own shared memory has this name too.
AMBIGUOUS = {"shm"}
COMMENT_OR_STRING = re.compile(
    r'''//[^\n]*|/\*.*?\*/|'(?:\\.|[^'\\\n])'|(driver == )?"((?:\\.|[^"\\\n])*)"''', re.DOTALL)


def layers_in_table(source):
    stacks = re.findall(r'(?:\.name = |_row\()"([^"]+)"', (source / TABLE).read_text())
    return {layer for stack in stacks for layer in stack.split(";")} - AMBIGUOUS


def provider_names_in(code, layers):
    """The string literals that consist of providers' names. A kernel driver may have such a name too."""
    found = []
    for is_driver, text in COMMENT_OR_STRING.findall(code):
        words = set(re.split("[;,]", text)) - {""}
        if words and words <= layers and not is_driver:
            found.append(text)
    return found


def test_the_search_finds_a_name_in_code_and_not_in_prose(source):
    code = '''if (name == "verbs;ofi_rxm" || name.ends_with(";ofi_rxd") || c == '"') { return "net,tcp"; }
              // "efa" in a comment
              fail("load verbs first"); return driver == "efa";'''
    assert provider_names_in(code, layers_in_table(source)) == ["verbs;ofi_rxm", ";ofi_rxd", "net,tcp"]


def test_only_the_provider_table_names_providers(source):
    layers = layers_in_table(source)
    paths = [path for top in ("src", "plugins", "mpi") for path in (source / top).rglob("*.[ch]pp")]
    found = {name: provider_names_in(path.read_text(), layers)
             for path in paths if (name := str(path.relative_to(source))) not in EXEMPT}
    assert len(found) > 100 and {name: texts for name, texts in found.items() if texts} == {}
