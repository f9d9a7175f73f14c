import io
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gillespie_dask as gd
from gillespie_dask.model.saving.sbml.writer import plain_sbml

SPECIFICATIONS = "http://identifiers.org/combine.specifications"
SBML = f"{SPECIFICATIONS}/sbml"


def sbml(count):
    return plain_sbml(gd.Model(species={"A": count}, reactions={"r": "A -> 0 @ A"}))


def manifest(*entries):
    lines = [f'<content location="." format="{SPECIFICATIONS}/omex"/>']
    lines += [f'<content location="{at}" format="{kind}" {more}/>' for at, kind, more in entries]
    return f'<omexManifest xmlns="{SPECIFICATIONS}/omex-manifest">{"".join(lines)}</omexManifest>'


def zipped(files, method=zipfile.ZIP_DEFLATED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", method) as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text, method)
    return content.getvalue()


@pytest.fixture
def archive(tmp_path):
    def write(files, **options):
        path = tmp_path / "study.OMEX"
        path.write_bytes(zipped(files, **options))
        return path

    return write


@pytest.mark.parametrize(
    ("location", "name", "kind"),
    [
        ("./sbml/a.xml", "sbml/a.xml", SBML),
        ("/a.sbml", "./a.sbml", f"{SBML}.level-2.version-4"),
        ("my%20model", "my model", "http://purl.org/NET/mediatypes/application/sbml+xml"),
        ("sbml/a.xml", "sbml\\a.xml", "https://identifiers.org/combine.specifications:sbml"),
        ("../a.xml", "../a.xml", SBML),
    ],
)
def test_the_only_model_is_read_in_place(archive, tmp_path, location, name, kind):
    experiment = "run.xml", f"{SPECIFICATIONS}/sed-ml", 'master="true"'
    listed = manifest(experiment, (location, kind, ""), (location, kind, ""))
    path = archive({"manifest.xml": listed, "run.xml": "<sedML/>", name: sbml(3)})
    assert gd.load(path).species == {"A": 3}
    assert gd.load(path, molecules_per_unit=10).species == {"A": 30}
    assert list(tmp_path.iterdir()) == [path]


def test_of_several_models_the_master_or_the_named_one_is_read(archive):
    files = {"a.xml": sbml(1), "b/b.xml": sbml(2), "c.yaml": "species: {A: 3}"}
    listed = manifest(("a.xml", SBML, 'master="false"'), ("b/b.xml", SBML, 'master="true"'))
    assert gd.load(archive({"manifest.xml": listed, **files})).species == {"A": 2}
    path = archive({"manifest.xml": listed.replace("true", "false"), **files})
    with pytest.raises(gd.Error, match="2 SBML files.*study.OMEX/FILE; choose from a.xml, b/b.xml"):
        gd.load(path)
    assert [gd.load(path / name).species["A"] for name in files] == [1, 2, 3]


def test_a_zipped_folder_with_one_model_is_read(archive):
    files = {"s/a.xml": sbml(4), "s/manifest.xml": manifest(), "__MACOSX/s/._a.xml": "?"}
    assert gd.load(archive(files)).species == {"A": 4}


def sedml(models, tasks=""):
    lists = f"<listOfModels>{models}</listOfModels><listOfTasks>{tasks}</listOfTasks>"
    return f'<sedML xmlns="http://sed-ml.org/sed-ml/level1/version4">{lists}</sedML>'


def model(id, source, *changes):
    listed = f"<listOfChanges>{''.join(changes)}</listOfChanges>"
    return f'<model id="{id}" source="{source}">{listed}</model>'


def scan(reference):
    change = f'<setValue modelReference="{reference}" target="{K}"/>'
    return f"<repeatedTask><listOfChanges>{change}</listOfChanges></repeatedTask>"


def study(experiment, master="run.sedml"):
    """An archive's files, with the experiment in a folder beside the model's."""
    kinds = {"m/a.xml": SBML, "x/run.sedml": f"{SPECIFICATIONS}/sed-ml.level-1.version-4"}
    marks = {name: 'master="true"' if name[2:] == master else "" for name in kinds}
    listed = manifest(*((name, kind, marks[name]) for name, kind in kinds.items()))
    return {
        "manifest.xml": listed,
        "m/a.xml": sbml(3),
        "m/b.cellml": "?",
        "x/run.sedml": experiment,
    }


K = "/sbml:sbml/sbml:model/sbml:listOfParameters/sbml:parameter[@id='k']"
SET_K = f'<changeAttribute target="{K}/@value" newValue="100"/>'
BASE = model("base", "../m/a.xml")
OTHER = model("other", "../m/b.cellml", SET_K)


@pytest.mark.parametrize(
    ("experiment", "named"),
    [
        (sedml(model("m", "../m/a.xml", SET_K)), "k = 100"),
        (sedml(model("m", "urn:miriam:biomodels.db:X", SET_K)), "k = 100"),
        (sedml(model("m", "m/a.xml", f'<computeChange target="{K}"/>')), "k is computed"),
        (sedml(model("m", "m/a.xml", f'<changeXML target="{K}"/>')), "k is replaced"),
        (sedml(model("m", "m/a.xml", f'<removeXML target="{K}"/>')), "k is removed"),
        (sedml(model("m", "m/a.xml", '<addXML target="/sbml"/>')), "/sbml gets new XML"),
        (sedml(BASE + model("m", "#base") + model("n", "m", SET_K)), "k = 100"),
        (sedml(model("m", "#n") + model("n", "#m", SET_K)), "k = 100"),
        (sedml(BASE, scan("base")), "k is set in a repeated task"),
    ],
)
def test_an_experiment_that_changes_the_model_is_refused(archive, experiment, named):
    path = archive(study(experiment))
    message = rf"x/run.sedml changes the model \({named}\).* as in study.OMEX/m/a.xml"
    with pytest.raises(gd.Error, match=message):
        gd.load(path)
    assert gd.load(path / "m/a.xml").species == {"A": 3}


@pytest.mark.parametrize(
    "files",
    [
        study(sedml(BASE, "<repeatedTask><listOfChanges/></repeatedTask>")),
        study(sedml(BASE + OTHER + model("m", "#other", SET_K), scan("m"))),
        study(sedml(model("m", "../m/a.xml", SET_K)), master="a.xml"),
    ],
    ids=["no change", "changes to another file", "the model is master"],
)
def test_an_experiment_that_leaves_the_main_model_alone_is_passed_over(archive, files):
    assert gd.load(archive(files)).species == {"A": 3}


def test_with_no_master_any_experiment_counts(archive):
    files = study(sedml(model("m", "../m/a.xml", SET_K)), master=None)
    with pytest.raises(gd.Error, match="k = 100"):
        gd.load(archive(files))
    del files["manifest.xml"]
    with pytest.raises(gd.Error, match="k = 100"):
        gd.load(archive(files))


def test_an_experiment_that_cannot_be_read_may_change_the_model(archive):
    with pytest.raises(gd.Error, match="run.sedml is not well-formed.* name it in the path"):
        gd.load(archive(study("<sedML>")))


PIECES = [
    BASE,
    OTHER,
    SET_K,
    scan("base"),
    "<model/>",
    "<model>",
    "</model>",
    "<listOfChanges>",
    "</listOfChanges>",
    "<changeAttribute/>",
    "<setValue/>",
    model("", "", "<x/>"),
]


@settings(max_examples=60)
@given(*[st.lists(st.sampled_from(PIECES), max_size=5).map("".join)] * 2)
def test_any_experiment_gives_the_model_or_the_remedy(tmp_path_factory, models, tasks):
    path = tmp_path_factory.getbasetemp() / "any.omex"
    path.write_bytes(zipped(study(sedml(models, tasks))))
    try:
        outcome = gd.load(path).species
    except gd.Error as error:
        outcome = str(error)
    assert outcome == {"A": 3} or "as in any.omex/m/a.xml" in outcome


ONE_MODEL = manifest(("a.xml", SBML, ""))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.xml": sbml(1), "b.xml": sbml(1), "c.csv": "1"}, "no manifest.* from a.xml, b.xml$"),
        ({"manifest.xml": f'<!DOCTYPE m [<!ENTITY a "b">]>{ONE_MODEL}'}, "has a DOCTYPE"),
        ({"manifest.xml": f"<!DOCTYPE m>{ONE_MODEL}".encode("utf-16")}, "has a DOCTYPE"),
        ({"manifest.xml": "<omexManifest>"}, "manifest.xml is not well-formed"),
        ({"manifest.xml": manifest(("a.cellml", "cellml", ""))}, "no SBML file. No file in it"),
        ({"manifest.xml": ONE_MODEL, "A.xml": sbml(1)}, "no file 'a.xml'; did you mean 'A.xml'"),
        ({"manifest.xml": ONE_MODEL, "a.xml": "<sbml"}, "OMEX.a.xml: line 1: not well-formed"),
        ({"manifest.xml": " " * (8 * 2**20 + 1)}, "'manifest.xml' is larger than the limit of 8"),
    ],
)
def test_refusals_name_the_cause(archive, files, message):
    with pytest.raises(gd.Error, match=message):
        gd.load(archive(files))


def test_a_location_never_leads_out_of_the_archive(archive, tmp_path):
    (tmp_path / "a.xml").write_text(sbml(1))
    with pytest.raises(gd.Error, match="it has no file"):
        gd.load(archive({"manifest.xml": manifest((tmp_path / "a.xml", SBML, ""))}))


def test_a_model_cannot_expand_past_the_limit(archive, monkeypatch):
    monkeypatch.setattr("gillespie_dask.formats.load.MAX_FILE_BYTES", 2**20)
    files = {"manifest.xml": ONE_MODEL, "a.xml": sbml(1).ljust(2**21)}
    path = archive(files)
    with pytest.raises(gd.Error, match="'a.xml' is larger than the limit of 1 MiB"):
        gd.load(path)
    true_size, false_size = (size.to_bytes(4, "little") for size in (2**21, 5_000))
    path.write_bytes(path.read_bytes().replace(true_size, false_size))
    with pytest.raises(gd.Error, match="not a readable zip archive"):
        gd.load(path)
    with pytest.raises(gd.Error, match="not compressed with deflate"):
        gd.load(archive(files, method=zipfile.ZIP_BZIP2))


WHOLE = zipped({"manifest.xml": ONE_MODEL, "a.xml": sbml(7)})


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, len(WHOLE) - 1), st.integers(0, 255)), max_size=3))
def test_a_damaged_archive_is_the_same_model_or_a_clean_error(tmp_path_factory, damage):
    content = bytearray(WHOLE)
    for place, byte in damage:
        content[place] = byte
    path = tmp_path_factory.getbasetemp() / "damaged.omex"
    path.write_bytes(content)
    try:
        model = gd.load(path)
    except gd.Error:
        assert content != WHOLE
    else:
        assert model.species == {"A": 7}
