//! Safe calls that must not reach undefined behaviour, whatever they are given.

use std::{array::from_fn, thread};

use bytemuck::Pod;
use voxfeed::{
    Device, Image,
    cubecl::{bytes::Bytes, ir::ElemType, prelude::*},
    kernels::{
        Border, DeviceArray, DevicePointer, Error, Rank, Scratch, Selection, Table, clear,
        components::{Connectivity, Filter, Labelling},
        decode::{self, Destination},
        features::draw_paths,
        histopyramid::{HistoPyramid, NONE},
        intensity::otsu,
        labels::{blank, exceed_bits},
        mesh::Isosurface,
        pointwise::Expression,
        sample::{BrickPool, Checks, RouteSet, RouteTile, sample_routes},
        scan,
        statistics::{Quantiles, Summary, summarise},
        warp::{AffineMap, Deformation, ElasticField, Resampling, Route, Stage},
    },
    to_tensor,
};

use crate::support::{assert_fails_with, device, eventually, floats};

fn array<T: Pod + Scalar>(shape: [usize; 5], values: &[T]) -> DeviceArray {
    let bytes = bytemuck::cast_slice(values);
    DeviceArray::upload(&device().client(), T::elem_type_native(), shape, bytes).unwrap()
}

fn list<T: Pod + Scalar>(values: &[T]) -> DeviceArray {
    array([1, 1, 1, 1, values.len()], values)
}

fn overwrite(array: &DeviceArray, words: &[u32]) {
    assert_eq!(array.len(), words.len());
    array.client().write(array.handle(), Bytes::from_elems(words.to_vec()));
}

fn scratch() -> Scratch {
    Scratch::new(&device().client(), 1 << 16).unwrap()
}

#[test]
fn a_rank_is_two_or_three() {
    assert_eq!([2, 3].map(|axes| Rank::new(axes).unwrap().get()), [2, 3]);
    for axes in [0, 1, 4] {
        assert_fails_with(Rank::new(axes), "2 or 3 spatial axes");
    }
}

#[test]
fn an_array_has_no_type_whose_size_differs_on_the_device() {
    for element in [ElemType::Bool, ElemType::Index] {
        let outcome = DeviceArray::empty(&device().client(), element, [1; 5]);
        assert!(matches!(outcome, Err(Error::WrongType { .. })), "{element}");
    }
}

#[test]
fn downloaded_bytes_stay_as_they_are_when_the_image_is_written() {
    let image = Image::upload(&device(), &[1, 1, 2, 2], &[1u8, 2, 3, 4]).unwrap();
    let started = image.array().clone().start_download();
    let held = [image.download().unwrap(), image.clone().into_bytes().unwrap(), started().unwrap()];
    clear(image.array());
    assert_eq!(image.to_vec::<u8>().unwrap(), [0; 4]);
    assert!(held.iter().all(|bytes| bytes[..] == [1, 2, 3, 4]));
}

#[test]
fn on_the_cpu_an_array_becomes_its_bytes_unless_something_can_still_write_it() {
    let client = Device::cpu().unwrap().client();
    let is_copied = |keeps_argument: bool| {
        let array = DeviceArray::list(&client, 1000).unwrap();
        clear(&array);
        let address = DevicePointer::of(&client, array.handle()).unwrap().address();
        let _argument = keeps_argument.then(|| array.arg());
        array.into_bytes().unwrap().as_ptr() != address.cast_const()
    };
    assert!(is_copied(true));
    // A worker may be slow to let go of a launch that it has finished.
    assert!(eventually(|| !is_copied(false)));
}

#[test]
fn a_tensor_on_the_host_stays_as_it_is_when_its_image_is_written() {
    let cpu = Device::cpu().unwrap();
    for target in [voxfeed::burn_device(&cpu), voxfeed::cubecl::Device::cpu().unwrap().into()] {
        let image = Image::upload(&cpu, &[1, 1, 1, 2], &[1f32, 2.0]).unwrap();
        let tensor = to_tensor::<4>(image.clone(), &target).unwrap();
        clear(image.array());
        image.wait().unwrap();
        assert_eq!(floats(tensor), [1.0, 2.0]);
    }
}

#[test]
fn a_pyramid_ignores_what_is_written_to_its_total() {
    let mut scratch = scratch();
    let pyramid = HistoPyramid::of_counts(&list(&[0u32, 2, 1]), &mut scratch).unwrap();
    overwrite(pyramid.total().array(), &[1 << 30]);
    let found = pyramid.find(&list(&[0u32, 2, 3, 1 << 29])).unwrap();
    assert_eq!(found.to_vec::<u32>().unwrap(), [1, 2, NONE, NONE]);
}

#[test]
fn a_pyramid_stays_on_its_thread_and_a_scratch_may_move_on() {
    let (mut scratch, counts) = (scratch(), list(&[0u32, 2, 1]));
    let pyramid = HistoPyramid::of_counts(&counts, &mut scratch).unwrap();
    let found = thread::scope(|scope| scope.spawn(|| pyramid.find(&counts)).join().unwrap());
    assert_fails_with(found, "only the thread that built");
    drop(pyramid);
    let add_up = move || scan::exclusive(&counts, &counts, &mut scratch)?.read();
    assert_eq!(thread::spawn(add_up).join().unwrap().unwrap(), 3);
}

#[test]
fn a_filter_stays_in_bounds_whatever_is_written_to_the_offsets() {
    for (mask, offsets) in
        [(list(&[1u8, 0, 1]), &[2, 2][..]), (array::<u8>([1, 0, 1, 1, 3], &[]), &[2])]
    {
        let components = Labelling::new(Connectivity::Faces).launch_alone(&mask).unwrap();
        let regions = components.measure(2).unwrap();
        overwrite(components.offsets(), offsets);
        let kept = Filter::default().largest(1).launch(&regions, &mut scratch()).unwrap();
        assert_eq!(kept.labels().to_vec::<u32>().unwrap(), vec![0; mask.len()]);
    }
}

#[test]
fn a_table_does_not_take_a_written_array_for_its_records() {
    let (client, first) = (device().client(), Table::default());
    // The very words of the median's fraction below: where its record starts, and a half.
    let written = first.array([1, 1, 1, 1, 2], &[1, 1 << 30].map(f32::from_bits)).unwrap()(&client);
    overwrite(&written, &[1, 0]);
    let median = Quantiles::new(&first.successor(), &[[0.5]], false);
    assert_eq!(median.launch(&list(&[1f32, 2.0, 3.0])).unwrap().to_vec::<f32>().unwrap(), [2.0]);
}

#[test]
fn an_output_shares_no_memory_with_another_array() {
    let (words, bytes) = (list(&[1u32; 9]), list(&[0u8; 8]));
    let cause = "shares no memory";
    assert_fails_with(scan::compact(&words, Selection::NonZero, &words, &mut scratch()), cause);
    assert_fails_with(decode::decompress(&bytes, &[], &bytes), cause);
    assert_fails_with(decode::place(&bytes, &[], &[0], &Destination::array(&bytes)), cause);

    let mut scratch = scratch();
    let pyramid = HistoPyramid::of_counts(&words, &mut scratch).unwrap();
    assert_fails_with(pyramid.emit(&words, Some(&words)), cause);
    drop(pyramid);

    let values = array([1, 1, 2, 2, 3], &from_fn::<_, 12, _>(|at| at as f32));
    let (surface, other) =
        (Isosurface::new(&values, 4.5, &mut scratch).unwrap(), values.empty_like().unwrap());
    assert_fails_with(surface.write_vertices(&other, &other), cause);
    assert_fails_with(surface.write_soup(&values, &other), cause);
}

/// It has force only on a GPU, since there is one CPU device.
#[test]
fn arrays_on_two_devices_are_refused() {
    let cpu = Device::cpu().unwrap();
    let on_cpu = |bits| DeviceArray::upload(&cpu.client(), bits, [1; 5], &[0; 4]).unwrap();
    let (mask, indices) = (on_cpu(f32::elem_type_native()), on_cpu(u32::elem_type_native()));
    let values = list(&[1f32]);
    let compacted = scan::compact(&values, Selection::NonZero, &indices, &mut scratch());
    for outcome in [blank(&values, &mask).map(drop), compacted.map(drop)] {
        match device() == cpu {
            true => outcome.unwrap(),
            false => assert_fails_with(outcome, "on one device"),
        }
    }
}

#[test]
fn a_histogram_has_its_bins_whatever_the_summary_says() {
    // In `f32`, one more than this span is 65,537.
    let summary = list(&[0.0, 0.0, 0.0, 65536f32.next_down()]);
    let threshold = otsu(&list(&[0f32, 65536.0]), &summary).unwrap();
    assert!((threshold.to_vec::<f32>().unwrap()[0] - 128.0).abs() < 0.01, "the first of 256 bins");
}

#[test]
fn points_that_are_no_voxels_are_not_drawn() {
    let rows = array([1, 1, 1, 2, 4], &[0.0, 0.0, 0.0, 5.0, 0.0, 0.0, f64::NAN, 1.0]);
    let points = [[1.0, 0.0], [f64::NAN, 1.0], [1.0, -1.0], [0.0, 3.0], [1e300, 0.0]];
    let picture =
        draw_paths(&rows, &array([1, 1, 1, 5, 2], points.as_flattened()), [1, 1, 1, 2, 2]);
    assert_eq!(picture.unwrap().to_vec::<u32>().unwrap(), [0, 0, 1, 0]);
}

#[test]
fn an_elastic_field_has_room_for_its_knots() {
    let field = |finest| {
        let [own, finest] = [1.0, finest].map(|spacing| Deformation::new([spacing; 3], 1.0));
        ElasticField::new(&Table::default(), [1, 3, 9, 9, 9], &[0], &[Some(own)], finest)
    };
    assert_fails_with(field(2.0), "finer");
    for finest in [-1.0, 0.0, f64::NAN] {
        let [field, _] = field(finest).unwrap().launch(&device().client()).unwrap();
        assert!(field.to_vec::<f32>().unwrap().iter().all(|shift| shift.abs() < 10.0));
    }
}

#[test]
fn a_border_has_a_length_to_divide_by() {
    let stage =
        |input| Stage::exact(vec![AffineMap::IDENTITY], input, [1; 3]).border(Some(Border::Wrap));
    for stage in [stage([1, 1, 1 << 32]), stage([1; 3]).margins(vec![[[0, 0, u32::MAX], [0; 3]]])] {
        assert!(matches!(Route::new(&Table::default(), [stage]), Err(Error::Limit(_))));
    }
}

#[test]
fn a_tile_of_a_route_has_its_source_in_range() {
    let stage = Stage::exact(vec![AffineMap::IDENTITY], [1; 3], [1; 3]);
    let route = Route::new(&Table::default(), [stage]).unwrap();
    let mut set = RouteSet::new(u8::elem_type_native(), false, Checks::None);
    // Cut to 32 bits, this is the box of one voxel. It has no bricks, and so no table.
    let (source, table) = ([[0; 3], [i64::MIN, 0, 0]], Vec::new());
    set.push(RouteTile {
        position: [0; 5],
        shape: [1; 3],
        source,
        blends: false,
        table,
        validity: None,
    });
    let pool = BrickPool::new(&device().client(), 1).unwrap();
    let outcome =
        sample_routes(&pool, &set, (&route, &[], Resampling::Nearest), &[0], &mut list(&[0u8]));
    assert!(matches!(outcome, Err(Error::Limit(_))));
}

#[test]
fn a_limit_for_ids_fits_64_bits() {
    assert!(!exceed_bits(&list(&[1i64 << 62]), 62).unwrap());
    assert_fails_with(exceed_bits(&list(&[1i64]), 63), "up to 2^62");
}

#[test]
fn the_statistics_of_channels_without_voxels_are_zeros() {
    // Stale values, in memory that the results will reuse.
    drop([(); 4].map(|()| list(&[7f32; 8])));
    let empty = array::<f32>([1, 2, 1, 1, 0], &[]);
    let summaries = summarise(&Expression::of(&empty), Summary::default()).unwrap();
    assert_eq!(summaries.to_vec::<f32>().unwrap(), [0.0; 8]);
    let medians = Quantiles::new(&Table::default(), &[[0.5]], false).launch(&empty).unwrap();
    assert_eq!(medians.to_vec::<f32>().unwrap(), [0.0; 2]);
}
