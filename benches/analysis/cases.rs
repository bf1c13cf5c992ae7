#[derive(Clone, Copy)]
pub enum Input {
    Grey,
    Mask,
    Colour,
    Tensor,
}

use Input::*;

/// Each has the name that benches/peers/analysis.py knows it by, and its step from `op =` on.
pub const CASES: [(&str, Input, &str); 33] = [
    ("structure tensor", Grey, "'structure_tensor', sigma = 1, rho = 1.5, truncate = 3"),
    ("eigenvalues", Tensor, "'eigenvalues'"),
    ("Gaussian", Grey, "'gaussian_blur', sigma = 1"),
    ("Gaussian derivative", Grey, "'gaussian_derivative', sigma = 1, order = 1"),
    ("uniform", Grey, "'uniform_filter', size = 5"),
    ("median", Grey, "'median_filter', size = 3"),
    ("maximum", Grey, "'maximum_filter', size = 5"),
    ("Sobel", Grey, "'sobel'"),
    ("Scharr", Grey, "'scharr'"),
    ("Laplacian", Grey, "'laplace'"),
    ("Hessian", Grey, "'hessian', sigma = 1.5"),
    ("Frangi", Grey, "'frangi', sigmas = [1.5]"),
    ("Sato", Grey, "'sato', sigmas = [1.5]"),
    ("equalisation", Grey, "'equalize'"),
    ("CLAHE, 2D", Grey, "'clahe', high = 255"),
    ("downsampling", Grey, "'downsample'"),
    ("Otsu", Grey, "'threshold_otsu'"),
    ("adaptive threshold", Grey, "'threshold_adaptive', size = 7, offset = 1.3"),
    ("RGB to HSV", Colour, "'rgb_to_hsv'"),
    ("erosion by a ball", Grey, "'erode', footprint = 'ball', radius = 2"),
    ("binary erosion", Mask, "'erode', binary = true"),
    ("binary closing", Mask, "'close', binary = true"),
    ("filling holes", Mask, "'fill_holes'"),
    ("Euclidean distance", Mask, "'distance_transform'"),
    ("Manhattan distance", Mask, "'distance_transform', metric = 'manhattan'"),
    ("Zhang-Suen, 2D", Mask, "'thin', methods = ['zhang_suen']"),
    ("Guo-Hall, 2D", Mask, "'thin', methods = ['guo_hall']"),
    ("topological thinning", Mask, "'thin', methods = ['topological']"),
    ("Canny", Grey, "'canny', low = 100, high = 200"),
    ("Harris", Grey, "'harris'"),
    ("peaks", Grey, "'peaks', min_distance = 2"),
    ("regions", Mask, "'region_properties'"),
    ("contours, 2D", Mask, "'contours'"),
];
