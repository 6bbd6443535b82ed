"""The packed CMIP6 sea-surface temperatures as fields."""

import xarray as xr


def unpacked(data, first, last):
    """103 members and ERSSTv5."""
    packed = xr.load_dataset(data / "sst/cmip6_tos_40eof_103members_1850-2014.nc").sel(
        time=slice(first, last)
    )

    def unpack(pc, climatology):
        field = xr.dot(pc, packed.eof, dim="mode", optimize=True) + climatology.sel(
            month=pc.time.dt.month
        )
        return field.reset_coords(drop=True).astype("float32")

    members = [
        unpack(run.pc, run.tos_clim).assign_attrs(
            source_id=run.model.item(), variant_label=run.variant.item()
        )
        for run in (packed.sel(member=name) for name in packed.member.values)
    ]
    return members, unpack(packed.pc_ersstv5, packed.sst_clim_ersstv5)
