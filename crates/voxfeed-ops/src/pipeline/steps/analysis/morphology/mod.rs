//! SciPy's morphology on images and masks, and distances.

mod distance_transform;
mod erosion_and_dilation;
mod fill_holes;

steps! {
    distance_transform: DistanceTransform;
    erosion_and_dilation: Close, Dilate, Erode, MorphologicalGradient, Open;
    fill_holes: FillHoles;
}
