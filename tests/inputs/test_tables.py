"""Labels in a CSV, as spreadsheets and labelling tools save them."""

import pytest
from helpers import picture, quick

from saccade_nb import evaluate, inspect_data, load_dataset
from saccade_nb._util.spreadsheets import csv_bytes

EXPECTED = {"1.png": "cat", "2.png": "dög, big", "é 3.png": "cat", "4.png": "dög, big"}
PLAIN = 'file,label\n1.png,cat\n2.png,"dög, big"\né 3.png,cat\n4.png,"dög, big"\n'


@pytest.fixture
def root(tmp_path):
    for seed, name in enumerate(EXPECTED):
        picture(tmp_path / "images" / name, seed)
    return tmp_path


def read(source, split="train", **options):
    data = load_dataset(source, split, **options)
    return {file.name: data.class_ids[y] for file, y in zip(data.sources, data.labels)}


def table(header, line):
    rows = (line.format(i=i, f=f, y=y, stem=f[:-4]) for i, (f, y) in enumerate(EXPECTED.items(), 1))
    return header + "".join(rows)


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.partition("\n")[2],
        PLAIN.replace("é", "e\u0301").replace("ö", "o\u0308"),
        "My photos,\n,\n" + PLAIN + ",\n\n",
        table("sep=;\nDatei;Tier\n", "{f};{y}\n"),
        table("Class\tImage\t\n", " {y} \timages\\{f}\t\n"),
        table(",id,notes,species\n", '{i},{stem},seen,"{y}"\n'),
        table("annotation_id,choice,id,image\n", '{i},"{y}",{i},/data/upload/7/{f}\n').replace(
            "é 3", "%C3%A9%203"
        ),
        'filename, cat,"dög, big"\n1.png, 1, 0\n2.png, 0, 1\né 3.png, 1, 0\n4.png, 0, 1\n',
        'image,cat,"dög, big"\n1,1.0,0.0\n2,0.0,1.0\né 3,1.0,0.0\n4,0.0,1.0\n',
        "image;cat;dög, big\n1;TRUE;FALSE\n2;;x\né 3;1,0;0,0\n4;no;yes\n",
        'image,cat,"dög, big"\n1,1.0E+00,NaN\n2,0,1\né 3,1,0\n4,0,1\n',
        table("0,1\n", '{f},"{y}"\n'),
        table(",0,1\n", '{i},{f},"{y}"\n'),
        table("", '{i},{f},"{y}"\n'),
        table("id,label\n", '"=""{stem}""","{y}"\n'),
        table("file,Label,Species\n", '{f},"{y}",{i}\n'),
        table("Filename,class_id,Species\n", '{f},{y[0]},"{y}"\n')
        .replace(",c,", ",0,")
        .replace(",d,", ",1,"),
        table("image,mask,label\n", '{f},{stem}_m.png,"{y}"\n'),
        table("Exported,1 May\nDatei,Tier\n", '{f},"{y}"\n'),
        PLAIN.replace("é 3", "file,label\né 3"),
    ],
    ids=range(23),
)
def test_every_way_of_saving_gives_the_same_labels(root, text):
    (root / "labels.csv").write_bytes(text.encode())
    assert read(root) == read(root / "labels.csv") == EXPECTED
    assert inspect_data(root).warnings == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN.encode("cp1252"), "save it again as CSV UTF-8"),
        (
            b"file,colour,size\n1.png,red,big\n2.png,blue,small\n",
            "headed label, but has colour, size",
        ),
        (PLAIN.encode() + b"1.png,eel\n", r"calls 1\.png 'eel', but also 'cat'"),
        (b"file,cat,dog\n1.png,1,1\n2.png,0,1\n", "line 2 .* more than one class"),
        (b"file,label\nx.png,cat\n", "not a CSV that gives a class to any image"),
        (b"image,label,by\n1.png,,Ann\n2.png,NA,Bo\n", "column label .* is empty"),
        (b"image,kind,by\n1.png,,Ann\n2.png,,Bo\n", "but has kind, by.*task.label_column"),
        (b"file,class,breed\n1.png,a,x\n2.png,a,y\n", "but has class, breed"),
        (b"id,code,label\n1,2,a\n2,4,b\n4,1,a\n", "but has id, code.*task.file_column"),
        (b",code,label\n1,p,a\n2,q,b\n4,r,a\n", "not of row numbers"),
        (b"id,image,label\n1,p,a\n2,q,b\n4,r,a\n", "not a CSV that gives a class"),
        (b"before,after,label\n1.png,2.png,a\n2.png,4.png,b\n", "but has before, after"),
        (b"file,label\n1.png,cat\n2.png,cat,dog\n", "line 3 .* more cells than the header"),
        (b"file,label\n1.png,cat\n2.png,Cat\n", "also spelt 'Cat'"),
        (b"file,label\n1.png,cat\n2.png,none\n", "line 3 .* task.missing"),
        (b"file,label\n1.png,0\n2.png,-1\n4.png,1\n", "line 3 .* task.missing"),
        (b"file,label,split\n1.png,a,0\n2.png,b,1\n", "must say train, val or test"),
        (b"file,label,split\n1.png,a,train\n1.png,a,val\n", "both train and val"),
        (b"file,label,split,is_valid\n1.png,a,train,1\n2.png,b,val,0\n", "different splits"),
        (b"file,label,valid\n1.png,a,True\n2.png,b,False\n", "head it is_valid"),
        (b'file,label\n1.png,a\n2.png,"b\n4.png,a\n', "several labels"),
    ],
    ids=range(21),
)
def test_an_ambiguous_table_is_refused_with_its_cause(root, content, message):
    (root / "labels.csv").write_bytes(content)
    for source in [root, root / "labels.csv"]:
        with pytest.raises(ValueError, match=message):
            load_dataset(source)


def test_every_row_and_picture_that_is_left_out_is_named(root):
    picture(root / "images/5.png", 5), picture(root / "images/6.png", 6)
    (root / "labels.csv").write_text(PLAIN + "5.png,\ngone.png,cat\n1.png,cat\n", "utf-8")
    assert inspect_data(root).unused == {
        "it gives no class": ["line 6 of labels.csv (5.png)"],
        "its image is missing": ["line 7 of labels.csv (gone.png)"],
        "it is listed more than once": ["1.png"],
        "it is an image, but this layout gives it no label": ["images/5.png", "images/6.png"],
    }


@pytest.mark.parametrize("by", ["file", "folder", "column", "roboflow"])
def test_splits_keep_apart_pictures_of_the_same_name(tmp_path, by):
    rows = {"train": ["0.png,a", "1.png,b", "2.png,a", "3.png,b"], "val": ["0.png,b", "1.png,a"]}
    for split, lines in rows.items():
        for i in range(len(lines)):
            picture(tmp_path / split / f"{i}.png", [i, len(split)])
        name = {"file": f"{split}.csv", "roboflow": f"{split}/_classes.csv"}.get(by, "all.csv")
        shape = {"folder": "{s}/{}\n", "column": "{},{s}\n"}.get(by, "{}\n")
        if not (tmp_path / name).exists():
            (tmp_path / name).write_text("file,label" + ",split" * (by == "column") + "\n")
        with (tmp_path / name).open("a") as file:
            file.writelines(shape.format(line, s=split) for line in lines)
    assert (len(read(tmp_path)), read(tmp_path, "test")) == (4, {"0.png": "b", "1.png": "a"})
    assert {file.parent.name for file in load_dataset(tmp_path, "test").sources} == {"val"}
    assert evaluate(quick(tmp_path, epochs=1).model, tmp_path).images == 2


def test_flat_splits_are_never_taken_for_classes(tmp_path):
    for i in range(12):
        picture(tmp_path / ("train" if i < 8 else "test") / f"{i}.png", i)
    with pytest.raises(ValueError, match="splits and not classes"):
        load_dataset(tmp_path)
    (tmp_path / "train.csv").write_text("id,label\n" + "".join(f"{i},{i % 2}\n" for i in range(8)))
    (tmp_path / "sample_submission.csv").write_text("id,label\n8,0\n9,0\n10,0\n11,0\n")
    found = inspect_data(tmp_path)
    assert found.counts == {"all": {"0": 4, "1": 4}} and "test/10.png" in " ".join(found.warnings)


def test_each_option_settles_its_refusal(root):
    file = root / "labels.csv"
    file.write_bytes(
        "a,b,colour,size\n1.png,2.png,red,groß\n2.png,1.png,none,none\n".encode("cp1252")
    )
    options = {"file_column": "b", "label_column": 4, "missing": [], "encoding": "cp1252"}
    for name in options:
        with pytest.raises(ValueError, match=f"task.{name}"):
            load_dataset(file, **{key: value for key, value in options.items() if key != name})
    assert read(file, **options) == {"2.png": "groß", "1.png": "none"}
    assert read(file, **options | {"missing": ["none"]}) == {"2.png": "groß"}


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
def test_unicode_text_as_excel_and_powershell_save_it(root, encoding):
    (root / "labels.csv").write_bytes(table("file\tlabel\r\n", "{f}\t{y}\r\n").encode(encoding))
    assert read(root) == EXPECTED


def test_one_hot_columns_beside_notes_and_above_totals(root):
    (root / "labels.csv").write_text("file,ash,elm,by\n1.png,1,0,Ann\n2.png,0,1,Bo\nTotal,7,9,\n")
    with pytest.raises(ValueError, match="A,B,C for one-hot columns"):
        load_dataset(root)
    assert read(root, label_column="ash,elm") == {"1.png": "ash", "2.png": "elm"}


def test_a_list_with_spaces_for_separators(root):
    (root / "train.txt").write_text("images/1.png 7\nimages/2.png 1\n")
    assert read(root / "train.txt") == {"1.png": "7", "2.png": "1"}


def labelled(root, cells, heading="label"):
    lines = [f'{name},"{cell}"\n' for name, cell in zip(EXPECTED, cells)]
    (root / "labels.csv").write_text(f"file,{heading}\n" + "".join(lines), "utf-8")
    return root


@pytest.mark.parametrize(
    "cell",
    ["NA", "N/A", "n/a", "NaN", "nan", "NULL", "None", "<NA>", "#N/A", "#VALUE!", "-", "?", "\\N"],
)
def test_a_missing_value_is_no_class(root, cell):
    assert read(labelled(root, ["1.0", cell, "2.0", "1"])) == {
        "1.png": "1",
        "é 3.png": "2",
        "4.png": "1",
    }


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("label", ["scab", "rust", "scab rust"]),
        ("label", ["scab", "scab;rot", "rust"]),
        ("label", ["a|b", "c"]),
        ("label", ["0 1", "2"]),
        ("label", ["scab", "scab, rot"]),
        ("label", ["['a']", "['a', 'b']"]),
        ("tags", ["haze primary", "clear primary water"]),
    ],
)
def test_several_labels_in_a_cell_are_refused(root, heading, cells):
    with pytest.raises(ValueError, match=r"several labels.*task\.whole_labels"):
        load_dataset(labelled(root, cells, heading))
    assert load_dataset(root, whole_labels=True).class_names == sorted(cells)


def test_names_of_several_words_are_one_class(root):
    names = ["T-shirt/top", "poodle", "tench, Tinca tinca", "toy poodle"]
    assert load_dataset(labelled(root, names)).class_names == names


@pytest.mark.parametrize("header", [",id_code,label", "id,image,label", "Unnamed: 0,code,class"])
@pytest.mark.parametrize("spell", [str, "{}.0".format, "{}.bmp".format])
def test_ids_without_their_zeros_beside_row_numbers(tmp_path, header, spell):
    ids = [3, 0, 100, 2, 1]
    for i in ids:
        picture(tmp_path / f"images/{i:03}.bmp", i)
    rows = [f"{n},{spell(i)},{'ab'[i % 2]}\n" for n, i in enumerate([7, *ids])]
    (tmp_path / "labels.csv").write_text(f"{header}\n" + "".join(rows))
    assert read(tmp_path) == {f"{i:03}.bmp": "ab"[i % 2] for i in ids}
    _, files, classes = header.split(",")
    assert f"labels.csv: files from {files}; classes from {classes}" in repr(inspect_data(tmp_path))


@pytest.mark.parametrize(
    ("heading", "train", "val"),
    [
        ("is_valid", "False", "True"),
        ("is_valid", "0.0", "1.0"),
        ("is_training_image", "1", "0"),
        ("is_val,is_test", "0,0", "1,0"),
        ("Set", "Training", "dev"),
        ("part", "train", "valid"),
    ],
)
def test_a_column_marks_the_split(root, heading, train, val):
    rows = [f"{name},a{i % 2},{val if i == 3 else train}\n" for i, name in enumerate(EXPECTED)]
    (root / "labels.csv").write_text(f"fname,label,{heading}\n" + "".join(rows), "utf-8")
    assert (len(read(root)), read(root, "test")) == (3, {"4.png": "a1"})


def test_a_table_of_everything_does_not_undo_a_split(root):
    (root / "all.csv").write_text(PLAIN, "utf-8")
    (root / "val.csv").write_text("file,label\n1.png,cat\n")
    assert "1.png" not in read(root) and read(root, "test") == {"1.png": "cat"}


def test_our_own_table_reads_back(root):
    names = ["1.0", "=A1", "'tis", "NA"]
    rows = [[name, label, 0.5, None] for name, label in zip(EXPECTED, names)]
    rows += [["bad.png", None, None, "it is damaged"]]
    (root / "labels.csv").write_bytes(csv_bytes([["file", "label", "confidence", "error"], *rows]))
    assert read(root) == dict(zip(EXPECTED, names))


def test_a_missing_picture_does_not_lend_its_label_to_a_namesake(tmp_path):
    for case in "abc":
        picture(tmp_path / case / "image.png", ord(case))
    rows = "".join(f"{case}/image.png,{case}{case}\n" for case in "abcd")
    (tmp_path / "labels.csv").write_text("image,label\n" + rows)
    data = load_dataset(tmp_path)
    assert [f.parent.name for f in data.sources] == [*"abc"] and data.labels == [0, 1, 2]


def test_class_folders_and_a_table_must_agree(tmp_path):
    names = ["a/1.png", "a/2.png", "b/3.png", "b/4.png"]
    for seed, name in enumerate(names):
        picture(tmp_path / name, seed)

    def write(labels):
        rows = "".join(f"{name},{label}\n" for name, label in zip(names, labels))
        (tmp_path / "labels.csv").write_text("file,label\n" + rows)

    write("0011")
    assert load_dataset(tmp_path).class_names == ["a", "b"]
    for labels in ["abbb", "bbaa"]:
        write(labels)
        with pytest.raises(ValueError, match=r"task\.layout=folders or task\.layout=table"):
            load_dataset(tmp_path)
        assert "".join(read(tmp_path, layout="table").values()) == labels
        assert "".join(read(tmp_path, layout="folders").values()) == "aabb"
