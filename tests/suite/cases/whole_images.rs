use super::*;

fn picture(known: &Known<u8>) -> Case {
    let volume = Volume::from_vec(&known.shape[1..], known.voxels.clone()).unwrap();
    Case::new("image", volume.clone()).label("label", volume).unwrap()
}

#[test]
fn images_of_any_shape_are_stretched_to_one_and_carry_their_values() {
    let knowns =
        [[1, 300, 41], [1, 5, 7], [1, 1, 1], [1, 11, 13]].map(|shape| Known::noise(shape, 1));
    let images = WholeImages::new(knowns.iter().map(picture), [11, 13], Fit::Stretch).unwrap();
    assert_fails_with(images.clone().with_values([1]), "4 cases cannot have 1 values");
    let batch =
        load_all(images.with_values(["a", "b", "c", "d"]).unwrap(), &Pipeline::new()).unwrap();
    assert_eq!(batch.data, ["a", "b", "c", "d"]);
    let stretched = |known: &Known<u8>| {
        resampled(
            known,
            [1, 11, 13],
            [1.0, known.shape[1] as f64 / 11.0, known.shape[2] as f64 / 13.0],
        )
    };
    assert_close(
        &voxels(&batch.arrays, "image"),
        &knowns.iter().flat_map(stretched).collect_vec(),
        2e-4,
    );
}

#[test]
fn images_are_centred_in_their_padding() {
    let wide = Known::new([1, 2, 8], |_| 9u8);
    let load = |shape: [usize; 2], fit| {
        let images = WholeImages::new([picture(&wide)], shape, fit)?;
        Ok::<_, voxfeed::Error>(voxels::<i32>(&load_all(images, &Pipeline::new())?.arrays, "label"))
    };
    assert_eq!(load([3, 4], Fit::Contain).unwrap(), [[0; 4], [9; 4], [0; 4]].concat());
    let row = [0, 9, 9, 9, 9, 9, 9, 9, 9, 0];
    assert_eq!(load([4, 10], Fit::Pad).unwrap(), [[0; 10], row, row, [0; 10]].concat());
    assert_fails_with(load([4, 7], Fit::Pad), "it is [2, 8], and so cannot be padded to [4, 7]");
}

#[test]
fn only_a_cases_region_is_stretched() {
    let known = Known::new([1, 10, 10], |[_, y, x]| if y >= 4 && x < 5 { 3u8 } else { 200 });
    let case = picture(&known).region([4, 0], [6, 5]).unwrap();
    let normalised = case.clone().normalized(Intensities::by_case()).unwrap();
    let images = WholeImages::new([normalised], [4, 9], Fit::Stretch).unwrap();
    assert_eq!(
        voxels::<f32>(&load_all(images, &Pipeline::new()).unwrap().arrays, "image"),
        [0.0; 36]
    );
    let images = WholeImages::new([case], [4, 9], Fit::Stretch).unwrap();
    assert_eq!(
        voxels::<f32>(&load_all(images, &Pipeline::new()).unwrap().arrays, "image"),
        [3.0; 36]
    );
}
