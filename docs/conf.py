"""Sphinx's settings for the manual. Build it from the repository's root:

    sphinx-build -W -c docs . build/site

The source folder is that root, so that a relative link means the same on the site as in the repository.
A link to a file that is no page, such as a module or a config, offers a copy of that file.
"""

from biasvar import __version__

project = "biasvar"
release = __version__
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md"]
exclude_patterns = [".*", "build"]

extensions = ["myst_parser"]
myst_heading_anchors = 4  # as GitHub makes them
smartquotes = False  # which would turn the -- of a flag into a dash

html_theme = "furo"
html_title = f"biasvar {release}"
html_show_copyright = False
html_copy_source = False
html_use_index = False
html_static_path = ["_static"]
html_css_files = ["site.css"]
templates_path = ["_templates"]
html_additional_pages = {"index": "redirect.html"}
