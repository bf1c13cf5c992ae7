//! Steps that move voxels, and with them labels, fields and points.

mod affine;
mod crop_pad;
mod elastic;
mod flip;
mod foreground_crop;
mod pseudo_2d;
mod random_resized_crop;
mod resize;
mod rotate90;
mod sheet_compression;
mod strip_geometry;
mod surface_perturb;
mod transpose;

steps! {
    affine: Affine;
    crop_pad: CropPad;
    elastic: Elastic;
    flip: Flip;
    foreground_crop: ForegroundCrop;
    pseudo_2d: FromPseudo2d, ToPseudo2d;
    random_resized_crop: RandomResizedCrop;
    resize: Resize;
    rotate90: Rotate90;
    sheet_compression: SheetCompression;
    strip_geometry: StripGeometry;
    surface_perturb: SurfacePerturb;
    transpose: Transpose;
}
