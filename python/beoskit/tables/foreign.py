"""Names the formats that are not read, each with a command that converts it."""

import itertools
import re
import shlex
from pathlib import Path
from typing import NamedTuple

from beoskit._base.errors import InputError


class Foreign(NamedTuple):
    """A format, and Python that turns the file `old` into the file `new`."""

    name: str
    signature: bytes
    """A pattern for the start of a file."""
    code: str
    suffix: str = ".csv"
    caution: str = ""


def _by_pandas(name: str, signature: bytes, frame: str, caution: str = "") -> Foreign:
    return Foreign(name, signature, f"import pandas as pd; {frame}.to_csv(new)", ".csv", caution)


def _json(name: str, signature: bytes, arguments: str = "", caution: str = "") -> Foreign:
    frame = f"pd.read_json(old, precise_float=True{arguments})"
    return _by_pandas(name, rb"\s*" + signature, frame, caution)


# By default, pandas would take a class called None for a missing value.
_EXCEL = "pd.read_excel(old, sheet_name=0, keep_default_na=False)"
PARQUET_FOLDER = _by_pandas("a folder of Parquet files", b"", "pd.read_parquet(old)")
SPARSE_NPZ = Foreign(
    "a sparse matrix of SciPy's",
    b"",
    "import numpy, scipy.sparse; numpy.save(new, scipy.sparse.load_npz(old).toarray())",
    ".npy",
)
_FORMATS = [
    Foreign(
        "in the libsvm format",
        rb"(#[^\n]*\n|[-+.\deE]+ *\r?\n){0,20}"  # comments, and rows that are all zero
        rb"[-+.\deE]+[ \t]+(qid:\d+ +)?(\d+:[-+.\deE]+[ \t]*)++([#\r\n]|\Z)",
        "import numpy, sklearn.datasets; x, y = sklearn.datasets.load_svmlight_file(old); "
        "numpy.savez(new, x=x.toarray(), y=y)",
        ".npz",
        ", with scikit-learn installed",
    ),
    Foreign(
        "in the ARFF format",
        rb"(\s|%[^\n]*\n)*+(?i:@relation)\s",
        "import numpy, scipy.io.arff; text = numpy.lib.npyio.DataSource().open(old, 'rt'); "
        "numpy.save(new, scipy.io.arff.loadarff(text)[0])",
        ".npy",
    ),
    Foreign(
        "a MATLAB 7.3 .mat file",
        rb"MATLAB 7\.3 MAT-file",
        "import h5py, numpy; numpy.savez(new, **{k: v[()].T for k, v in h5py.File(old).items() "
        "if isinstance(v, h5py.Dataset)})",
        ".npz",
        ", with h5py installed",
    ),
    Foreign(
        "a MATLAB .mat file",
        rb"MATLAB 5\.0 MAT-file|[\0-\x32]\0\0\0.{8}\0\0\0\0.\0\0\0[A-Za-z]",  # or version 4
        "import numpy, scipy.io, scipy.sparse; numpy.savez(new, **{k: v.toarray() if "
        "scipy.sparse.issparse(v) else v for k, v in scipy.io.loadmat(old).items() "
        "if k[0] != '_'})",
        ".npz",
    ),
    _by_pandas(
        "a pickle",
        rb"\x80[\x02-\x05]",
        "pd.DataFrame(pd.read_pickle(old))",
        " only if you trust it (a pickle can run any code) and it holds a table",
    ),
    _by_pandas("in the Feather format", rb"ARROW1\0|FEA1\0", "pd.read_feather(old)"),
    _by_pandas("in the ORC format", rb"ORC.*ORC.\Z", "pd.read_orc(old)"),
    _by_pandas(
        "in the HDF5 format",
        rb"\x89HDF",
        "pd.read_hdf(old)",
        ", with tables installed, if pandas wrote it",
    ),
    _by_pandas("a Stata file", rb"<stata_dta>|[q-s][\x01\x02]\x01\0", "pd.read_stata(old)"),
    _by_pandas("an xls workbook", rb"\xd0\xcf\x11\xe0", _EXCEL, ", with xlrd installed"),
    _by_pandas(
        "an OpenDocument sheet",
        rb"PK.{28}mimetypeapplication/vnd\.oasis",
        _EXCEL,
        ", with odfpy installed",
    ),
    _by_pandas(
        "an SQLite database",
        rb"SQLite format 3\0",
        "import sqlite3; db = sqlite3.connect(old); "
        "name = db.execute('select name from sqlite_master').fetchone()[0]; "
        "pd.read_sql(f'select * from [{name}]', db)",
        ", for its first table",
    ),
    _json("in the JSON Lines format", rb'\{"[^\n]*\}\r?\n\{', ", lines=True"),
    _json("JSON", rb'\{\s*"columns"\s*:\s*\[', ", orient='split'"),
    _json("JSON", rb'\{\s*"schema"\s*:\s*\{', ", orient='table'"),
    _json("JSON", rb'\{\s*"0"\s*:\s*\{\s*"[^\d"]', ", orient='index'"),
    _json("JSON", rb'\{\s*"|\[\s*[\[{]', caution=", adding orient='index' if its keys are rows"),
    _by_pandas(
        "HTML",
        rb"\s*(?i:<table|<html|<!doctype html|<style)",
        "pd.read_html(old, keep_default_na=False)[0]",
        ", with lxml installed",
    ),
    _by_pandas("XML", rb"\s*<\?xml", "pd.read_xml(old, parser='etree')"),
    _by_pandas(
        "a LaTeX table",
        rb"\s*\\begin\{",
        "pd.read_csv(old, sep='&', comment=chr(92), keep_default_na=False)",
    ),
]


def refuse_foreign(path: Path, content: bytes) -> None:
    """Raise if the content is in a known format that is not read."""
    for foreign in _FORMATS:
        if re.match(foreign.signature, content, re.DOTALL):
            raise conversion_error(path, foreign)


def conversion_error(path: Path, foreign: Foreign) -> InputError:
    """Return the error with the command. That writes to a name which no file has."""
    endings = itertools.chain([""], (f"-{count}" for count in itertools.count(2)))
    names = (Path(f"{path.stem}{ending}{foreign.suffix}") for ending in endings)
    new = next(name for name in names if not name.exists())
    return InputError(
        f"It is {foreign.name}, which beoskit does not read. Convert it to {new}{foreign.caution}: "
        f'python -c "import sys; old, new = sys.argv[1:]; {foreign.code}" '
        + shlex.join([str(path), str(new)])
    )
