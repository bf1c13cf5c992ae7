//! Recipes as people type them.

use voxfeed::pipeline::{Catalogue, Fusion, Parameter};

use super::*;

const RECIPE: &str = r#"fusion = "within_crop"
[[step]]
op = "normalize"
method = "z_score"

[[step]]
op = "gaussian_blur"
sigma = [0, { uniform = [0.5, 1] }, 1]
border = "mirror"

[[step]]
op = "one_of"
p = 0.5

[[step.of]]
op = "flip"
axes = ["z", "x"]
weight = 2

[[step.of]]
op = "median_filter"
size = { uniform = [1, 3] }
"#;

fn built() -> String {
    let sigma: [Parameter; 3] = [0.0.into(), (0.5..1.0).into(), 1.0.into()];
    let choice =
        OneOf::new().weighted(2.0, Flip::new([Axis::Z, Axis::X])).or(MedianFilter::new(1..=3));
    let blurred = only(Normalize::z_score()).then(GaussianBlur::new(sigma).border(Border::Mirror));
    blurred.then(choice.p(0.5)).fusion(Fusion::WithinCrop).to_toml()
}

#[test]
fn a_recipe_reads_the_same_however_it_was_typed() {
    for recipe in [
        RECIPE.into(),
        built(),
        RECIPE.to_uppercase(),
        format!("\u{feff}title = \"Mild\"\nversion = 1\n{RECIPE}").replace('\n', "\r\n"),
        RECIPE.replace("gaussian_blur", "Gaussian-Blur").replace("z_score", "zscore"),
        RECIPE.replace("median_filter", "MedianFilter").replace(r#"["z", "x"]"#, "'Z, X'"),
        RECIPE.replace("border =", "truncate = 4\nborder ="),
    ] {
        assert_eq!(Pipeline::from_toml(&recipe).unwrap().to_toml(), built(), "{recipe}");
    }
}

#[test]
fn names_keep_their_letter_case_and_their_quotes() {
    let recipe = only(Gamma::new(2.0).on(["CT"]).named(["a \"b\"\n[[step]]"])).to_toml();
    assert!(recipe.contains("CT"));
    assert_eq!(Pipeline::from_toml(&recipe).unwrap().to_toml(), recipe);
}

#[test]
fn a_mistake_is_named_with_its_line_and_a_suggestion() {
    for (right, wrong, message) in [
        (
            "gaussian_blur",
            "gausian_blur",
            "line 7: there is no operation `gausian_blur`; did you mean `gaussian_blur`?",
        ),
        (
            "gaussian_blur",
            "blur",
            "did you mean `gaussian_blur` or `motion_blur` or `oriented_blur` or `zoom_blur`?",
        ),
        ("gaussian_blur", "qq", "there is no operation `qq`, only additive_noise, affine, "),
        (
            "sigma",
            "Simga",
            "line 8: gaussian_blur: there is no parameter `simga`; did you mean `sigma`?",
        ),
        (
            "size",
            "sise",
            "line 22: median_filter: there is no parameter `sise`; did you mean `size`?",
        ),
        (
            "[0, {",
            "[1e12, {",
            "line 8: gaussian_blur: sigma must be between 0 and 1000, not 1000000000000",
        ),
        ("[0, {", "[nan, {", "not NaN"),
        ("p = 0.5", "p = 7", "line 13: one_of: p must be between 0 and 1, not 7"),
        ("[0.5, 1]", "[1, 0.5]", "the range of sigma runs backwards"),
        ("uniform = [0.5", "beta = [0.5", "sigma must be a number, { uniform = [low, high] }"),
        ("uniform = [0.5", "normal = [0.5", "three deviations reach -2.5"),
        ("[1, 3]", "[1, 3.5]", "line 22: median_filter: size must be a whole number"),
        ("[1, 3]", "[1, 65]", "line 20: median_filter: a window of [1, 65, 65] is past the limit"),
        ("fusion = \"within_crop\"", "[[sample]]", "it is a saved plan"),
        ("mirror", "miror", "line 9: gaussian_blur: border must be \"reflect\", \"mirror\""),
        ("\"x\"", "\"z\"", "line 15: flip: it needs 1 or 2 or 3 different axes"),
        ("weight = 2", "weight = -2", "line 18: one_of: weight must be between"),
        ("method = \"z_score\"", "", "line 2: normalize: it needs `method`"),
        (
            "\"z_score\"",
            "\"z_score\"\nlower = 5",
            "lower and upper are for method = \"percentile\"",
        ),
        ("op = \"flip\"", "", "line 15: one_of: a step needs a line such as"),
        ("fusion", "fussion", "line 1: there is no key `fussion`; did you mean `fusion`?"),
        ("border", "SIGMA", "is spelt in two ways"),
        ("= 0.5", "= ", "line 13"),
    ] {
        assert_fails_with(Pipeline::from_toml(&RECIPE.replace(right, wrong)), message);
    }
}

#[test]
fn an_absurd_value_in_code_is_refused_when_the_loader_is_built() {
    let build = |step: Step| {
        let samples = dataset(1, |_, _| Ok(Sample::new(())));
        DataLoader::builder(samples).pipeline(only(step)).build(&burn_device())
    };
    assert_fails_with(
        build(GaussianBlur::new(1e12).into()),
        "gaussian_blur: sigma must be between",
    );
    assert_fails_with(build(Normalize::z_score().p(7.0)), "normalize: p must be between 0 and 1");
    assert_fails_with(build(OneOf::new().into()), "one_of: it needs a [[step.of]]");
    assert_fails_with(build(Affine::new().fill(1.0).into()), "fill is for border");
}

#[test]
fn every_operation_and_parameter_is_described() {
    let operations = Catalogue::new().operations();
    assert!(operations.iter().any(|it| it.name == "one_of" && !it.parameters.is_empty()));
    for operation in operations {
        assert!(operation.summary.ends_with('.'), "{operation:?}");
        assert!(operation.parameters.iter().all(|it| it.summary.ends_with('.')), "{operation:?}");
    }
}
