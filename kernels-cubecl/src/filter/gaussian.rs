/// How many taps SciPy's Gaussian has on each side: `floor(truncate·sigma + 0.5)`.
pub fn gaussian_radius(sigma: f64, truncate: f64) -> usize {
    (truncate * sigma + 0.5) as usize
}

/// The taps that `scipy.ndimage.gaussian_filter1d` correlates with, for a derivative of `order`.
///
/// A `sigma` of 0 changes nothing, whatever the order.
pub fn gaussian_taps(sigma: f64, truncate: f64, order: usize) -> Vec<f64> {
    // As in SciPy.
    if sigma <= 1e-15 {
        return vec![1.0];
    }
    let radius = gaussian_radius(sigma, truncate) as i32;
    let offsets = (-radius..=radius).map(|offset| f64::from(offset) / sigma);
    let heights = Vec::from_iter(offsets.clone().map(|at| libm::exp(-0.5 * at.powi(2))));
    let divisor = heights.iter().sum::<f64>() * sigma.powi(order as i32);
    offsets.zip(heights).map(|(at, height)| hermite(order, at) * height / divisor).collect()
}

fn hermite(order: usize, at: f64) -> f64 {
    (0..order).fold((0.0, 1.0), |(lower, own), n| (own, at * own - n as f64 * lower)).1
}
