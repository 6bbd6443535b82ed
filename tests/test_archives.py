"""Archives with more in them than the ensemble, and `inspect`."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import netcs_jax as ncs
from netcs_jax.cli.commands import main


@pytest.fixture(scope="module")
def field(world):
    return (
        world.reference()
        .rename("tos")
        .drop_attrs(deep=False)
        .assign_attrs(units="degC")[:, ::3, ::3]
    )


def put(
    root,
    field,
    model,
    variant="r1i1p1f1",
    experiment="historical",
    table="Omon",
    grid="gn",
    version="v20190101",
):
    """One file in CMIP6's directory structure."""
    folder = root.joinpath("CMIP", model, experiment, variant, table, field.name, grid, version)
    folder.mkdir(parents=True, exist_ok=True)
    field.to_netcdf(
        path := folder / f"{field.name}_{table}_{model}_{experiment}_{variant}_{grid}.nc"
    )
    return path


@pytest.fixture(scope="module")
def tree(field, tmp_path_factory):
    root, wrong = tmp_path_factory.mktemp("tree"), field + 5
    newest = put(root, field[:180], "A", version="v20200101").parent
    newest.with_name("latest").symlink_to(newest.name)
    put(root, wrong[:180], "A").write_bytes(b"an old download that broke off")
    put(root, field[180:], "A", experiment="ssp245")
    put(root, wrong, "A", experiment="piControl")
    put(root, wrong, "A", "r9i1p1f1", "hist-nat")
    put(root, wrong[:180], "A", grid="gr")
    put(root, wrong[:3].resample(time="D").ffill(), "A", table="Oday")
    put(root, wrong.rename("tas"), "A", table="Amon")
    put(root, field + 1, "B")
    put(root, field + 2, "B", "r1i1p3f1")
    put(root, wrong, "C", experiment="abrupt-4xCO2")
    return root


def test_a_directory_tree_gives_one_version_of_each_historical_run(tree, field):
    ensemble = ncs.open_ensemble(tree, "tos")
    assert ensemble.names == ["A_r1i1p1f1", "B_r1i1p1f1", "B_r1i1p3f1"]
    assert ensemble.models == ["A", "B", "B-p3"]
    for member, offset in zip(ensemble, range(3), strict=True):
        assert_array_equal(member.load(), field + offset)
    for word in ("piControl", "A_r9i1p1f1", "C_r1i1p1f1", "(gr)", "Oday", "v20190101", "B-p3"):
        assert word in "\n".join(ensemble.notes)
    with pytest.raises(ncs.InputError, match=r"different variables \(tas, tos\)"):
        ncs.open_ensemble(tree)


def test_select_overrides_each_choice(tree, field):
    def names(**select):
        return ncs.open_ensemble(tree, "tos", select=select).names

    assert names(experiment="hist-nat") == ["A_r9i1p1f1"]
    assert names(source_id="b", variant="*p3*") == ["B_r1i1p3f1"]
    assert names(without=["A", "B_r1i1p3f1"]) == ["B_r1i1p1f1"]
    assert_array_equal(ncs.open_field(tree, "tos", select={"grid": "gr"}), field[:180] + 5)
    with pytest.raises(ncs.InputError, match="No file has the model d; there are: A, A-p1, B"):
        names(model=["A", "D"])
    with pytest.raises(ncs.InputError, match="overlap in time"):
        names(experiment=["historical", "piControl"])


def test_select_knows_the_names_that_models_are_given(tree, field, tmp_path):
    for model in "AB":
        (folder := tmp_path / model / "r1i1p1f1").mkdir(parents=True)
        field.to_netcdf(folder / "sst.nc")
    for source in (tmp_path, {"A": field, "B": field}):
        for select in ({"model": "B"}, {"without": "A"}):
            assert ncs.open_ensemble(source, select=select).models == ["B"]
    assert ncs.open_ensemble(tree, "tos", select={"model": "B-p3"}).models == ["B-p3"]
    assert "without=typo" in ncs.open_ensemble(tmp_path, select={"without": "typo"}).notes[0]


def test_precipitation_of_one_physics_is_not_credited_to_another(field):
    def ensemble(*physics):
        return ncs.open_ensemble({f"G_r1i1p{number}f1": field for number in physics})

    for own, other, models in (
        ([3], [1, 3], ["G-p3"]),
        ([3], [1], ["G-p3"]),
        ([1, 3], [3], ["G-p1", "G"]),
    ):
        # The precipitation functions open what they are given once more.
        assert ncs.open_ensemble(ensemble(*own).named_like(ensemble(*other))).models == models


def test_a_file_is_judged_by_what_it_holds(field, tmp_path):
    for model in "AB":
        field.to_netcdf(tmp_path / f"tosanom_Omon_{model}_historical_r1i1p1f1_gn.nc")
    assert ncs.open_ensemble(tmp_path, "tos").models == ["A", "B"]
    (tmp_path / "tosanom_Omon_C_historical_r1i1p1f1_gn.nc.part").write_bytes(b"CDF")
    with pytest.raises(ncs.InputError, match=r"nc\.part cannot be read"):
        ncs.open_ensemble(tmp_path)


def test_parts_that_belong_together_are_joined_and_no_others(field, tmp_path):
    def cmip5(part, date):
        return part.assign_attrs(table_id=f"Table Omon ({date}) 6e535")

    put(tmp_path, cmip5(field[:100], "2011"), "A")
    put(tmp_path, cmip5(field[88:100] + 5, "2013"), "A", experiment="rcp45", version="v20100101")
    put(tmp_path, cmip5(field[100:200], "2013"), "A", experiment="rcp45")
    put(tmp_path, cmip5(field[200:], "2013"), "A", experiment="rcp45", version="v20210101")
    for experiment in ("midHolocene", "esm-rcp85", "G6sulfur"):
        put(tmp_path, field[100:] + 5, "A", experiment=experiment)
    put(tmp_path, field + 5, "B", experiment="lgm")
    assert_array_equal(ncs.open_field(tmp_path), field)


def test_one_of_two_scenarios_is_never_guessed(field, tmp_path):
    put(tmp_path, field[:180], "A")
    put(tmp_path, field[180:], "A", experiment="ssp126")
    put(tmp_path, field[180:] + 1, "A", experiment="ssp585")
    assert len(ncs.open_field(tmp_path)) == 180
    chosen = ncs.open_field(tmp_path, select={"experiment": ["historical", "ssp585"]})
    assert_array_equal(chosen[180:], field[180:] + 1)


def test_a_catalogue_a_tree_and_a_member_dimension_give_the_same_members(field):
    variants = ["r1i1p1f1", "r2i1p1f1"]
    stacked = xr.concat([field, field + 1], xr.DataArray(variants, dims="member_id")).to_dataset()
    catalogue = {
        f"{key}.Omon.gn": stacked.isel(time=steps).expand_dims(dcpp_init_year=[np.nan]).chunk()
        for key, steps in (
            ("CMIP.X.A.historical", slice(180)),
            ("ScenarioMIP.X.A.ssp245", slice(180, None)),
        )
    }
    nodes = {f"A/historical/{x}": stacked.sel(member_id=x, drop=True) for x in variants}
    for source in (
        catalogue,
        xr.DataTree.from_dict(nodes),
        xr.DataTree.from_dict({f"CMIP/X/{path}": node for path, node in nodes.items()}),
        stacked.assign_coords(member_id=[f"A_{x}" for x in variants]).assign_attrs(source_id="Z"),
        xr.DataTree.from_dict(catalogue),
        stacked.assign_attrs(source_id="A"),
    ):
        ensemble = ncs.open_ensemble(source)
        assert ensemble.names == ["A_r1i1p1f1", "A_r2i1p1f1"]
        assert_array_equal(ensemble.members[1].load(), field + 1)


def test_land_comes_from_each_models_own_map(field, tmp_path):
    land, ts = (
        field[0].isnull().drop_vars("time"),
        field.fillna(field.mean(["lat", "lon"])).rename("ts"),
    )
    for model in "AB":
        put(tmp_path, ts, model, table="Amon")
    put(
        tmp_path,
        (70.0 * land + 10).rename("sftlf").drop_attrs(deep=False),
        "A",
        experiment="piControl",
        table="fx",
    )
    with pytest.raises(ncs.InputError, match="none on the grid of B"):
        ncs.open_ensemble(tmp_path)
    assert_allclose(ncs.open_field(tmp_path, select={"model": "A"}), field)
    assert_allclose(ncs.open_field(tmp_path, select={"without": ["B", "sftlf"]}), ts)
    next(tmp_path.rglob("sftlf*.nc")).write_bytes(b"cut off")
    with pytest.raises(ncs.InputError, match=r"sftlf.*cannot be read"):
        ncs.open_field(tmp_path, "ts", select={"model": "A"})


def test_inspect_tells_every_problem_at_once(field, tmp_path, capsys):
    put(tmp_path, field, "Fine")
    put(tmp_path, field + 3, "Gap").unlink()
    put(tmp_path, (field + 3).drop_isel(time=9), "Gap")
    assert main(["inspect", str(tmp_path), "--quiet"]) == 0
    assert "Missing months are left out of Gap_r1i1p1f1 (1)" in capsys.readouterr().out
    cut = put(tmp_path, field, "Cut")
    cut.write_bytes(cut.read_bytes()[:9000])
    faults = {
        "Short": (field[24:] + 1, "does not cover"),
        "Empty": (field * np.nan, "values are missing"),
        "Scaled": (field * 100, "impossible values"),
        "Fahrenheit": ((field + 2).assign_attrs(units="degF"), "units are degF"),
        "Twin": (field, "same data as Fine"),
        "Deep": (field.expand_dims(depth=[0, 5]), "extra dimension"),
    }
    for model, (spoiled, _) in faults.items():
        put(tmp_path, spoiled, model)
    put(tmp_path, (field + 4).where(field.time.dt.year // 2 != 1001), "Hollow")
    problems = ncs.inspect(tmp_path, period=(1995, 2014)).problems
    assert len(problems) == 7
    for model, (_, cause) in (faults | {"Cut": (None, "truncated")}).items():
        assert any(model in problem and cause in problem for problem in problems), model
    assert main(["inspect", str(tmp_path), "--thorough", "--quiet"]) == 1
    assert "missing months: 2002-01" in capsys.readouterr().out


def test_real_files_as_their_makers_wrote_them(data):
    found = ncs.inspect(data / "formats", thorough=True)
    assert found.problems == []
    assert found.table.groupby("variable").size().to_dict() == {"tas": 2, "tos": 4, "ts": 1}
    sst, ts = (
        ncs.open_field(data / "formats", x, select={"model": "ACCESS*"}) for x in ("tos", "ts")
    )
    assert sst.shape == (312, 30, 36)
    # Two products of one run, on two grids and two scales, whose tropical seas must agree.
    gap = (ts - 273.15 - ncs.regrid(sst[:180], ts).values).sel(lat=slice(-30, 30))
    assert abs(gap.mean()) < 0.3
    assert 0.25 < ts.isnull().mean() < 0.4
