"""How Sphinx builds the manual. `make docs` runs it, and with it the gallery."""

import re
from pathlib import Path

from docutils import nodes
from latex2mathml.converter import convert

import jaxperm

project, release = "jaxperm", jaxperm.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_gallery.gen_gallery",
]
html_theme, html_title = "furo", "jaxperm"
html_show_copyright = False
html_static_path, html_css_files = ["manual.css"], ["manual.css"]
html_math_renderer = "mathml"

myst_enable_extensions = ["colon_fence", "deflist", "dollarmath"]
myst_heading_anchors = 3
default_role = "literal"
autodoc_typehints = "none"
autodoc_default_options = {
    "members": True,
    "member-order": "bysource",
    # scikit-learn adds these itself.
    "exclude-members": "set_fit_request, set_score_request",
}
autodoc_inherit_docstrings = False
napoleon_use_ivar = True
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

# Smaller jobs than the scripts' own defaults, so that the manual builds in minutes.
ARGUMENTS = {
    "classify.py": ["--samples", "600"],
    "large_ridge.py": ["--samples", "4000", "--landmarks", "400"],
    "ranker.py": ["--seeds", "3"],
}


def arguments(gallery_conf, script_vars):
    return ARGUMENTS.get(Path(script_vars["src_file"]).name, [])


sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "backreferences_dir": "auto_examples/backreferences",
    "filename_pattern": "",
    # The experiments need their data, and have a page of their own.
    "ignore_pattern": "microarrays|eurobarometer|cifar",
    "reset_argv": arguments,
    "capture_repr": (),
    "download_all_examples": False,
    "write_computation_times": False,
}
suppress_warnings = ["config.cache"]


def escape_formulas(app, what, name, obj, options, lines):
    """Docstrings write |x|, auc* and `name`s, which reStructuredText would misread."""

    def escape(match):
        code, suffix = match.groups()
        return code + "\\ s" * bool(suffix) if code else "\\" + match[0]

    for number, line in enumerate(lines):
        if not line.lstrip().startswith((">>>", "...")):
            lines[number] = re.sub(r"(`[^`]*`)(s)?|[|*]", escape, line)


def skip_field(app, what, name, obj, skip, options):
    """A named tuple's own docstring describes its fields."""
    return skip or (obj.__doc__ or "").startswith("Alias for field")


def as_mathml(translator, node):
    """Browsers draw MathML themselves, so formulas need no script from elsewhere."""
    if isinstance(node, nodes.math_block):
        translator.body.append(
            f'<div class="formula">{convert(node.astext(), display="block")}</div>'
        )
    else:
        translator.body.append(convert(node.astext()))
    raise nodes.SkipNode


def setup(app):
    app.connect("autodoc-process-docstring", escape_formulas, priority=400)
    app.connect("autodoc-skip-member", skip_field)
    app.add_html_math_renderer("mathml", (as_mathml, None), (as_mathml, None))
