//! The gallery: a page with each transform's recipe and time, and its arrays before and after.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use itertools::Itertools;
use voxfeed_benches::{Case, Settings};
use voxfeed_io::{Axes, Block, DataType, Writer};
use voxfeed_ops::{
    Arrays, Image, Role,
    analysis::apply,
    pipeline::{Catalogue, steps::ToFloat},
};

/// The pixels between panels.
const GAP: usize = 4;
/// Fewer greys than 256 look the same, and halve the files.
const GREYS: f32 = 51.0;

#[derive(Default)]
pub struct Gallery(Vec<Entry>);

struct Entry {
    case: Case,
    panels: Vec<Panel>,
    milliseconds: f64,
}

/// The last channel of an array. Of a volume it has the middle plane across y, with z downwards.
#[derive(PartialEq)]
struct Panel {
    width: usize,
    pixels: Vec<u8>,
}

impl Panel {
    fn new((name, role, image): (&str, Role, &Image)) -> Result<Self> {
        let [_, channels, depth, height, width] = image.array().shape();
        let voxels = apply(ToFloat::new(), image)?.to_vec::<f32>()?;
        // A flat surface shows its bumps in z.
        let channel = if name == "surface" { 0 } else { channels - 1 };
        let rows = voxels.chunks(width).skip(channel * depth * height).take(depth * height);
        let (first, step) = if depth > 1 { (height / 2, height) } else { (0, 1) };
        let values = rows.skip(first).step_by(step).flatten().copied().collect_vec();

        let (least, most) = values.iter().copied().minmax().into_option().context("no voxel")?;
        let (black, white) = match role {
            Role::Image | Role::Auxiliary if least > -0.5 && most < 1.5 => (0.0, 1.0),
            Role::Label => (0.0, most.max(3.0)),
            _ => (least.min(0.0), most),
        };
        let level = |value: &f32| ((value - black) / (white - black) * GREYS).round();
        Ok(Self {
            width,
            pixels: values.iter().map(|it| (level(it) * 255.0 / GREYS) as u8).collect(),
        })
    }
}

impl Gallery {
    /// Arrays that are the same after the step are shown once.
    pub fn add(
        &mut self,
        case: &Case,
        before: &Arrays,
        after: &Arrays,
        milliseconds: f64,
    ) -> Result<()> {
        let mut panels: Vec<Panel> = before.iter().map(Panel::new).try_collect()?;
        for (number, array) in after.iter().enumerate() {
            let panel = Panel::new(array)?;
            if after.iter().count() == 1 || panels.get(number) != Some(&panel) {
                panels.push(panel);
            }
        }
        self.0.push(Entry { case: case.clone(), panels, milliseconds });
        Ok(())
    }

    /// Writes `gallery.md` into `folder`, and its pictures into `gallery` there.
    pub fn write(&self, folder: &Path, settings: &Settings) -> Result<()> {
        fs::create_dir_all(folder.join("gallery"))?;
        let (operations, device) = (Catalogue::new().operations(), &settings.device);
        let mut page = include_str!("gallery.md").replace("DEVICE", &format!("`{device}`"));
        for Entry { case, panels, milliseconds } in &self.0 {
            let (name, rank) = (&case.name, if case.is_2d { 2 } else { 3 });
            save(panels, &folder.join(format!("gallery/{name}.png")))?;
            let operation = operations.iter().find(|it| it.name == name).context("no such step")?;
            let recipe = case.pipeline(rank, "")?.to_toml();
            let recipe = &recipe[recipe.find("[[step]]").context("no step")?..];
            let published = case.published.map(|[cpu, gpu]| {
                format!(" vc_reader: {cpu:.1} ms on one thread, and {gpu:.2} ms on its GPU.")
            });
            page += &format!(
                "\n## {name}\n\n{}\n\n![{name}](gallery/{name}.png)\n\n```toml\n{recipe}```\n\n\
                 {milliseconds:.1} ms.{}\n",
                operation.summary,
                published.unwrap_or_default(),
            );
        }
        Ok(fs::write(folder.join("gallery.md"), page)?)
    }
}

/// Side by side, on white.
fn save(panels: &[Panel], path: &Path) -> Result<()> {
    let height = panels.iter().map(|it| it.pixels.len() / it.width).fold(1, usize::max);
    let width = panels.iter().map(|panel| panel.width + GAP).sum::<usize>() - GAP;
    let (mut pixels, mut left) = (vec![u8::MAX; height * width], 0);
    for panel in panels {
        for (to, from) in pixels.chunks_mut(width).zip(panel.pixels.chunks(panel.width)) {
            to[left..][..panel.width].copy_from_slice(from);
        }
        left += panel.width + GAP;
    }
    let shape = [1, 1, height, width];
    let mut writer = Writer::create(path, Axes::Yx, shape, DataType::U8)?;
    writer.write(Block::new([0; 4], shape), &pixels)?;
    Ok(writer.finish()?)
}
