//! The peak memory of both kinds of run, over a volume and over one of ten times its width.

use std::{cell::Cell, ops::ControlFlow, path::Path};

use anyhow::Result;
use voxfeed::{
    Apply, Predicted, Prediction, Seed, burn_device, kernels::GpuGauge, predict, prelude::*,
};
use voxfeed_benches::{Holdings, Report, Settings};

use crate::{discarding, scan, time};

type Run<'a> = &'a dyn Fn(&Volume, &Path) -> Result<()>;

pub fn measure(settings: &Settings, report: &mut Report) -> Result<()> {
    let gauge = GpuGauge::of(&settings.device.client());
    let peaks = Cell::new([0f64; 2]);
    let watch = |_| {
        let on_gpu = gauge
            .as_ref()
            .and_then(GpuGauge::free_and_total)
            .map_or(0, |(free, total)| total - free);
        let now = [Holdings::now().map_or(0.0, |it| it.mib), (on_gpu >> 20) as f64];
        peaks.set([0, 1].map(|it| peaks.get()[it].max(now[it])));
        ControlFlow::Continue(())
    };
    let filter = |volume: &Volume, path: &Path| {
        let steps = Pipeline::new().then(Frangi::new().sigmas([1.0])).then(Threshold::new(0.05));
        let plan = steps.plan(&[Seed::new(0)])?;
        let apply = Apply::new(volume, &plan).device(&settings.device).progress(watch);
        Ok(discarding(path, || {
            if settings.is_tiny { apply.tile([16; 3]) } else { apply }.write(path)
        })
        .map(drop)?)
    };
    let model = |volume: &Volume, path: &Path| {
        let side = volume.info().chunk_shape[1];
        let tiles = Prediction::new(Case::new("ct", volume.clone()), [side; 3], [side / 2; 3]);
        let tiles = tiles.values(Predicted::Argmax).levels(1).progress(watch);
        Ok(predict(tiles, path, &burn_device(&settings.device), |batch| {
            Ok(batch.tensor::<5>("ct")? - 110.0)
        })
        .map(drop)?)
    };
    // The narrow volume is already larger than the caches.
    let [z, y, x] = if gauge.is_some() {
        [4, 14, 14]
    } else if settings.is_tiny {
        [2; 3]
    } else {
        [3, 6, 6]
    };
    let volumes = [scan([z, y, x], settings)?, scan([z, y, 10 * x], settings)?];
    let runs: [(_, Run); 2] = [("apply", &filter), ("predict", &model)];
    for ((name, run), volume) in itertools::iproduct!(runs, &volumes) {
        peaks.set([0.0; 2]);
        time(settings, |path| run(volume, path))?;
        let ([on_host, on_gpu], shape) = (peaks.get(), &volume.info().shape[1..]);
        report.note(format!("{name} over {shape:?}: peak MiB on the host"), on_host);
        gauge.iter().for_each(|_| {
            report.note(format!("{name} over {shape:?}: peak MiB on the GPU"), on_gpu)
        });
    }
    Ok(())
}
