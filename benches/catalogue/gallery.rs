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

/// The last channel of an array.
struct Channel {
    role: Role,
    lengths: [usize; 3],
    voxels: Vec<f32>,
}

#[derive(PartialEq)]
struct Panel {
    width: usize,
    pixels: Vec<u8>,
}

impl Channel {
    fn new((name, role, image): (&str, Role, &Image)) -> Result<Self> {
        let [_, channels, lengths @ ..] = image.array().shape();
        let voxels = apply(ToFloat::new(), image)?.to_vec::<f32>()?;
        let len = voxels.len() / channels;
        // A flat surface shows its bumps in z.
        let channel = if name == "surface" { 0 } else { channels - 1 };
        Ok(Self { role, lengths, voxels: voxels[channel * len..][..len].into() })
    }

    /// The plane at `share` of a volume's width, or the whole of an image. Returns its width too.
    fn plane(&self, share: f32) -> (usize, Vec<f32>) {
        match self.lengths {
            [1, _, width] => (width, self.voxels.clone()),
            [_, height, width] => {
                let from_first = &self.voxels[(share * width as f32) as usize..];
                (height, from_first.iter().step_by(width).copied().collect())
            }
        }
    }

    fn difference(&self, other: &Self, share: f32) -> f32 {
        self.plane(share).1.iter().zip(other.plane(share).1).map(|(a, b)| (a - b).abs()).sum()
    }

    fn panel(&self, share: f32) -> Result<Panel> {
        let (width, values) = self.plane(share);
        let (least, most) = values.iter().copied().minmax().into_option().context("no voxel")?;
        let brightness = |value: f32| match self.role {
            Role::Image | Role::Auxiliary if least > -0.5 && most < 1.5 => value,
            // Neighbouring ids get unlike greys, and none is as dark as the background.
            Role::Label if value > 0.0 => 1.0 - 0.7 * (0.38 * value).fract(),
            _ => (value - least.min(0.0)) / (most - least.min(0.0)),
        };
        let grey = |value| ((brightness(value) * GREYS).round() * 255.0 / GREYS) as u8;
        Ok(Panel { width, pixels: values.into_iter().map(grey).collect() })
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
        let before: Vec<Channel> = before.iter().map(Channel::new).try_collect()?;
        let after: Vec<Channel> = after.iter().map(Channel::new).try_collect()?;
        // Some steps leave most planes as they were.
        let shares = (16..48).map(|plane| plane as f32 / 64.0);
        let changes = shares.map(|share| (before[0].difference(&after[0], share), share));
        let (_, share) = changes.max_by(|a, b| a.0.total_cmp(&b.0)).context("no plane")?;

        let mut panels: Vec<Panel> = before.iter().map(|it| it.panel(share)).try_collect()?;
        for (number, channel) in after.iter().enumerate() {
            let panel = channel.panel(share)?;
            if after.len() == 1 || panels.get(number) != Some(&panel) {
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
                 {milliseconds:.2} ms.{}\n",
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
