import sys

from reference_pages import generated_files
from reference_pages.descriptions import ROOT, Undescribed

try:
    files = generated_files()
except Undescribed as error:
    sys.exit(f"scripts/reference: {error}")
for path, text in files.items():
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.write_text(text, encoding="utf-8", newline="\n")
        print(f"Wrote {path.relative_to(ROOT)}")
