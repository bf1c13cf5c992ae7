//! Draws the neighbouring fibers into each crop's voxels, on the device.

use anyhow::Result;
use voxfeed::{
    DataType, Device, Image,
    cubecl::{self, prelude::*},
    kernels::walk::{items, spread},
};

use super::{Segment, Targets};
use crate::neighbours::{CLEARANCE, TOUCH};

/// The numbers of a segment: its sample, and its two ends.
const STRIDE: usize = 7;

/// `uint8`: 1 within [`TOUCH`] of another fiber, unless it is within [`CLEARANCE`] of the sample's own.
pub fn neighbours(device: &Device, targets: &[Targets], shape: [usize; 3]) -> Result<Image> {
    let [depth, height, width] = shape;
    let mask = Image::zeros(device, &[targets.len(), 1, depth, height, width], DataType::U8)?;
    draw(&mask, targets.iter().map(|it| &it.others), TOUCH, 1)?;
    draw(&mask, targets.iter().map(|it| &it.own), CLEARANCE, 0)?;
    Ok(mask)
}

fn draw<'a>(
    mask: &Image,
    samples: impl Iterator<Item = &'a Vec<Segment>>,
    radius: f64,
    value: u32,
) -> Result<()> {
    let mut rows: Vec<[f32; STRIDE]> = Vec::new();
    for (sample, segments) in samples.enumerate() {
        rows.extend(segments.iter().map(|[a, b]| [sample as f32, a.x, a.y, a.z, b.x, b.y, b.z]));
    }
    if rows.is_empty() {
        return Ok(());
    }
    let segments = mask.beside(&[1, 1, rows.len(), STRIDE], rows.as_flattened())?;
    let (client, [.., depth, height, width]) = (mask.array().client(), mask.array().shape());
    let (cubes, units) = spread(client, rows.len());
    let shape = ShapeLaunch::new(depth as u32, height as u32, width as u32);
    let (segments, mask) = (segments.array().arg(), mask.array().arg());
    // SAFETY: the mask has each segment's sample, and an extent is cut to the mask's shape.
    unsafe {
        stroke::launch_unchecked(client, cubes, units, segments, mask, shape, radius as f32, value)
    }
    Ok(())
}

#[derive(CubeType, CubeLaunch)]
struct Shape {
    depth: u32,
    height: u32,
    width: u32,
}

/// Segments are short, so a unit tests each voxel of a segment's box. Units that meet write the same value.
#[cube(launch_unchecked)]
fn stroke(segments: &[f32], mask: &mut [u8], shape: Shape, radius: f32, value: u32) {
    for segment in items((segments.len() / STRIDE) as u32) {
        let row = segment as usize * STRIDE;
        let z = Extent::new(segments[row + 1], segments[row + 4], radius, shape.depth);
        let y = Extent::new(segments[row + 2], segments[row + 5], radius, shape.height);
        let x = Extent::new(segments[row + 3], segments[row + 6], radius, shape.width);
        let inverse = 1.0f32 / (z.step * z.step + y.step * y.step + x.step * x.step).max(1e-12);
        let first_slice = segments[row] as u32 * shape.depth;
        for k in z.first..z.end {
            for j in y.first..y.end {
                for i in x.first..x.end {
                    let (dz, dy, dx) = (k as f32 - z.from, j as f32 - y.from, i as f32 - x.from);
                    let share =
                        ((dz * z.step + dy * y.step + dx * x.step) * inverse).clamp(0.0, 1.0);
                    let (ez, ey, ex) =
                        (dz - share * z.step, dy - share * y.step, dx - share * x.step);
                    if ez * ez + ey * ey + ex * ex <= radius * radius {
                        let at = ((first_slice + k) * shape.height + j) * shape.width + i;
                        mask[at as usize] = value as u8;
                    }
                }
            }
        }
    }
}

/// A segment along one axis, and the voxels that it may reach.
#[derive(CubeType)]
struct Extent {
    from: f32,
    step: f32,
    first: u32,
    end: u32,
}

#[cube]
impl Extent {
    fn new(from: f32, to: f32, radius: f32, length: u32) -> Extent {
        Extent {
            from,
            step: to - from,
            first: (from.min(to) - radius).ceil().clamp(0.0, length as f32) as u32,
            end: (from.max(to) + radius + 1.0).clamp(0.0, length as f32) as u32,
        }
    }
}

#[cfg(test)]
mod tests {
    use glam::Vec3;
    use itertools::iproduct;
    use voxfeed::{Seed, prelude::*};

    use super::{CLEARANCE, Segment, TOUCH, Targets, neighbours};
    use crate::{fiber::Zyx, neighbours::Piece, testing::device};

    #[test]
    fn it_agrees_with_each_voxels_distance_to_each_segment() {
        let mut rng = Seed::new(1).rng();
        let mut set = 0;
        for (shape, counts) in [
            ([13, 9, 21], &[40, 0, 7][..]),
            ([1; 3], &[3]),
            ([4, 0, 2], &[2]),
            ([3; 3], &[0]),
            ([3; 3], &[]),
        ] {
            let mut segments = |count: usize| {
                Vec::from_iter((0..count).map(|number| {
                    let from = Vec3::from(shape.map(|it| rng.random_range(-4.0..it as f32 + 4.0)));
                    let step = Vec3::from([(); 3].map(|()| rng.random_range(-4.0..4.0)));
                    [from, if number == 1 { from } else { from + step }]
                }))
            };
            let targets = Vec::from_iter(counts.iter().map(|&count| Targets {
                others: segments(count),
                own: segments(count / 3),
                ..Targets::default()
            }));
            let voxels = iproduct!(&targets, 0..shape[0], 0..shape[1], 0..shape[2]);
            let expected = Vec::from_iter(voxels.map(|(targets, z, y, x)| {
                let reaches = |segments: &[Segment], radius| {
                    let mut pieces =
                        segments.iter().map(|it| Piece { fiber: 0, ends: it.map(Vec3::as_dvec3) });
                    pieces.any(|piece| {
                        piece.distance(Zyx::new(z as f64, y as f64, x as f64)) <= radius
                    })
                };
                u8::from(reaches(&targets.others, TOUCH) && !reaches(&targets.own, CLEARANCE))
            }));
            let mask = neighbours(&device(), &targets, shape).unwrap();
            assert_eq!(mask.to_vec::<u8>().unwrap(), expected, "{shape:?}");
            set += expected.iter().filter(|&&voxel| voxel == 1).count();
        }
        assert!(set > 200, "{set}");
    }
}
