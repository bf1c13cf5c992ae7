//! Sheets of batches, read back from their files.

use std::{collections::HashSet, fs, path::Path};

use burn::tensor::FloatDType;
use tempfile::TempDir;
use voxfeed::{
    Arrays, Image, Sheet,
    io::{Element, Reader},
    prelude::*,
};

use crate::support::{assert_fails_with, burn_device, device};

/// The pixels along an array of 4 voxels, and from one slice of a sample to the next.
const SIDE: usize = 192;
const PITCH: usize = SIDE + 4;

#[derive(PartialEq)]
struct Png {
    /// CZYX.
    shape: [usize; 4],
    bytes: Vec<u8>,
}

impl Png {
    fn written_by(save: impl FnOnce(&Path)) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("sheet.png");
        save(&path);
        let volume = Volume::open(&path).unwrap();
        let bytes = Reader::builder().build().unwrap().read(&volume, volume.info().bounds());
        Self { shape: volume.info().shape, bytes: bytes.unwrap().to_vec() }
    }

    fn of(arrays: &Arrays) -> Self {
        Self::written_by(|path| Sheet::of(arrays).unwrap().save(path).unwrap())
    }

    fn size(&self) -> [usize; 2] {
        [self.shape[2], self.shape[3]]
    }

    fn pixel(&self, y: usize, x: usize) -> [u8; 3] {
        let [channels, _, height, width] = self.shape;
        [0, 1, 2].map(|channel| self.bytes[(channel % channels * height + y) * width + x])
    }

    /// The colours inside a voxel of a 4 × 4 slice of the first sample, away from its outline.
    fn colours(&self, [row, column]: [usize; 2], [y, x]: [usize; 2]) -> HashSet<[u8; 3]> {
        let inside = |slice, voxel| (8..40).map(move |at| slice * PITCH + voxel * SIDE / 4 + at);
        itertools::iproduct!(inside(row, y), inside(column, x))
            .map(|(y, x)| self.pixel(y, x))
            .collect()
    }

    #[track_caller]
    fn colour(&self, slice: [usize; 2], voxel: [usize; 2]) -> [u8; 3] {
        let colours = Vec::from_iter(self.colours(slice, voxel));
        assert_eq!(colours.len(), 1, "{colours:?}");
        colours[0]
    }
}

fn upload<T: Element>(shape: &[usize], voxel: impl Fn(usize) -> T) -> Image {
    let voxels = Vec::from_iter((0..shape.iter().product()).map(voxel));
    Image::upload(&device(), shape, &voxels).unwrap()
}

fn only(image: Image) -> Arrays {
    Arrays::default().with("image", Role::Image, image)
}

fn is_grey([red, green, blue]: [u8; 3]) -> bool {
    red == green && green == blue
}

/// Black in the left half and white in the right.
fn halves(shape: &[usize]) -> Arrays {
    only(upload(shape, |at| (at % 4 / 2) as f32))
}

#[test]
fn each_id_has_its_own_colour_and_the_image_shows_through() {
    let ids = [0, 1, 2, 1 << 40];
    let rows = |ids: [i64; 4]| {
        let label = upload(&[1, 1, 4, 4], |at| ids[at / 4]);
        Png::of(&halves(&[1, 1, 4, 4]).with("label", Role::Label, label))
    };
    let sheet = rows(ids);
    assert_eq!(sheet.size(), [SIDE, PITCH + SIDE]);
    assert_eq!([0, 3].map(|x| sheet.colour([0, 0], [1, x])), [[0; 3], [255; 3]]);
    assert_eq!([0, 3].map(|x| sheet.colour([0, 1], [0, x])), [[0; 3], [255; 3]]);
    for y in 1..4 {
        let [dark, light] = [0, 3].map(|x| sheet.colour([0, 1], [y, x]));
        assert!(!is_grey(dark) && (0..3).all(|at| light[at] - dark[at] > 150));
    }
    assert_eq!(HashSet::from([0, 1, 2, 3].map(|y| sheet.colour([0, 1], [y, 0]))).len(), 4);
    assert_eq!(rows([2, 7, 7, 7]).colour([0, 1], [0, 0]), sheet.colour([0, 1], [2, 0]));
}

#[test]
fn fill_ids_and_missing_voxels_have_patterns() {
    let image = upload(&[1, 1, 4, 4], |at| if at == 0 { f32::NAN } else { at as f32 });
    let valid = upload(&[1, 1, 4, 4], |at| u8::from(at != 1));
    let label = upload(&[1, 1, 4, 4], |at| if at == 6 { -1 } else { 0 }).with_fill_id(-1).unwrap();
    let arrays =
        only(image).with("image.valid", Role::Mask, valid).with("label", Role::Label, label);
    let sheet = Png::of(&arrays);
    assert_eq!(sheet.size(), [SIDE, PITCH + SIDE]);
    let missing = sheet.colours([0, 0], [0, 0]);
    assert!(missing.len() == 2 && !missing.iter().copied().any(is_grey));
    assert_eq!(sheet.colours([0, 0], [0, 1]), missing);
    let beneath = sheet.colour([0, 0], [1, 2]);
    assert_eq!(sheet.colours([0, 1], [1, 2]), HashSet::from([[0; 3], [255; 3], beneath]));
    // Neither kind of missing voxel enters the range of values.
    assert_eq!(sheet.colour([0, 0], [0, 2]), [0; 3]);
}

#[test]
fn three_or_four_channels_are_in_colour_and_others_are_side_by_side() {
    // Channel c is bright in column c.
    let of =
        |channels| Png::of(&only(upload(&[1, channels, 4, 4], |at| u8::from(at / 16 == at % 4))));
    for sheet in [of(3), of(4)] {
        assert_eq!(sheet.size(), [SIDE; 2]);
        let row = [0, 1, 2, 3].map(|x| sheet.colour([0, 0], [0, x]));
        assert_eq!(row, [[255, 0, 0], [0, 255, 0], [0, 0, 255], [0; 3]]);
    }
    for (sheet, columns) in [(of(1), 1), (of(2), 2), (of(13), 4)] {
        assert_eq!(sheet.shape, [1, 1, SIDE, columns * PITCH - 4]);
        assert!((0..columns).all(|column| sheet.colour([0, column], [0, column]) == [255; 3]));
    }
}

#[test]
fn a_colour_image_is_grey_beneath_its_label() {
    let image = upload(&[1, 3, 4, 4], |at| u8::from(at / 16 == at % 4));
    let label = upload(&[1, 1, 4, 4], |at| u8::from(at >= 8));
    let sheet = Png::of(&only(image).with("label", Role::Label, label));
    assert_eq!(sheet.colour([0, 0], [0, 0]), [255, 0, 0]);
    assert_eq!(sheet.colour([0, 1], [0, 0]), [85; 3]);
    assert_eq!(sheet.colour([0, 1], [3, 0]), sheet.colour([0, 1], [3, 2]));
}

#[test]
fn the_slices_of_a_volume_pass_through_its_label() {
    let [z, y, x] = [0, 3, 1];
    let label = upload(&[1, 1, 4, 4, 4], |at| u8::from(at == 16 * z + 4 * y + x));
    let image = upload(&[1, 1, 4, 4, 4], |at| f32::from(at == 16 * z + 4 * y + x));
    let sheet = Png::of(&only(image).with("label", Role::Label, label));
    for (row, voxel) in [[y, x], [z, x], [z, y]].into_iter().enumerate() {
        assert_eq!(sheet.colour([row, 0], voxel), [255; 3]);
        assert!(!is_grey(sheet.colour([row, 1], voxel)));
        assert_eq!(sheet.colour([row, 1], [2, 2]), [0; 3]);
    }
}

#[test]
fn a_flat_label_lies_over_every_slice_of_a_stack() {
    let label = upload(&[1, 1, 4, 4], |at| u8::from(at == 3));
    let sheet = Png::of(&halves(&[1, 1, 4, 4, 4]).with("ink", Role::Label, label));
    let ink = sheet.colour([0, 1], [0, 3]);
    assert!(!is_grey(ink) && (0..4).all(|z| sheet.colour([1, 1], [z, 3]) == ink));
    assert_eq!(sheet.colour([1, 1], [0, 2]), [255; 3]);
}

#[test]
fn a_label_that_fits_no_image_is_drawn_alone() {
    let label = upload(&[1, 1, 2, 2], |at| at as u16);
    let sheet = Png::of(&halves(&[1, 1, 4, 4]).with("coarse", Role::Label, label));
    assert_eq!(sheet.colour([0, 1], [0, 0]), [0; 3]);
    assert!(!is_grey(sheet.colour([0, 1], [3, 3])));
}

#[test]
fn a_sheet_is_bounded() {
    let many = |samples| Png::of(&only(upload(&[samples, 1, 1, 4], |at| at as f32)));
    assert!(many(1000) == many(16) && many(16) != many(15));

    let long = upload(&[16, 5, 1, 9000], |at| at as f32);
    let names = ["a", "b", "c", "d"].into_iter();
    let wide = names.fold(Arrays::default(), |all, name| all.with(name, Role::Image, long.clone()));
    assert!((2048..=4096).contains(&Png::of(&wide).size()[1]));
}

#[test]
fn a_loaders_batch_looks_alike_in_every_precision() {
    let values = Vec::from_iter((0..16).map(|at| if at == 5 { f32::NAN } else { at as f32 }));
    let ids = Vec::from_iter((0..16).map(|at| at % 3));
    let image = Image::upload(&device(), &[1, 1, 4, 4], &values).unwrap();
    let label = Image::upload(&device(), &[1, 1, 4, 4], &ids).unwrap().with_fill_id(2).unwrap();
    let expected = Png::of(&only(image).with("label", Role::Label, label));

    let label = Volume::from_vec(&[4, 4], ids).unwrap().with_fill_id(2).unwrap();
    let case = Case::new("image", Volume::from_vec(&[4, 4], values).unwrap());
    let grid = Grid::new(case.label("label", label).unwrap(), [4; 2], [0; 2]).unwrap();
    for precision in [FloatDType::F32, FloatDType::F16, FloatDType::BF16] {
        let builder = DataLoader::builder(grid.clone()).precision(precision).valid_masks(true);
        let batch = builder.build(&burn_device()).unwrap().iter().next().unwrap().unwrap();
        let sheet = Png::written_by(|path| batch.save_sheet(path).unwrap());
        assert!(sheet == expected, "{precision:?}");
    }
}

#[test]
fn compared_images_have_a_pixel_for_each_voxel_and_a_range_each() {
    let grey = upload(&[1, 2, 1, 2], |at| 1000.0 * at as f64);
    let colour = upload(&[2, 3, 1, 2], |at| u8::from(at == 0 || at == 11));
    let sheet = Png::written_by(|to| Sheet::comparing([&grey, &colour]).unwrap().save(to).unwrap());
    assert_eq!(sheet.size(), [1, 14]);
    let pixels = [0, 1, 6, 7, 13].map(|x| sheet.pixel(0, x));
    assert_eq!(pixels, [[0; 3], [255; 3], [255, 0, 0], [0; 3], [0, 0, 255]]);
}

#[test]
fn what_cannot_be_drawn_or_written_is_refused() {
    let points = Arrays::default().with("tips", Role::Points, upload(&[1, 1, 2, 2], |_| 0f32));
    let empty = upload(&[1, 1, 0, 4], |_| 0f32);
    for arrays in [Arrays::default(), points, only(empty.clone())] {
        assert_fails_with(Sheet::of(&arrays), "no image, field, label or mask");
    }
    let uneven = halves(&[2, 1, 4, 4]).with("label", Role::Label, upload(&[1, 1, 4, 4], |_| 0u8));
    assert_fails_with(Sheet::of(&uneven), "`image` has 2, `label` has 1");
    assert_fails_with(Sheet::comparing([&empty]), "nothing to show");
    assert_fails_with(Sheet::comparing([]), "needs an image");

    let (sheet, folder) = (Sheet::of(&halves(&[1, 1, 4, 4])).unwrap(), TempDir::new().unwrap());
    assert_fails_with(sheet.save(folder.path().join("sheet.gif")), "sheet.gif");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}
