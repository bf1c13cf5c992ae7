//! An input is a recipe or a saved plan. What is accepted must be read back as it is written.

#![no_main]

use voxfeed_ops::{
    Seed,
    pipeline::{Pipeline, Plan},
};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(pipeline) = Pipeline::from_toml(text) {
        let written = pipeline.to_toml();
        assert_eq!(Pipeline::from_toml(&written).unwrap().to_toml(), written);
        check_plan(&pipeline.plan(&[0, 1, 2].map(Seed::new)).unwrap());
    } else if let Ok(plan) = Plan::from_toml(text) {
        check_plan(&plan);
    }
});

fn check_plan(plan: &Plan) {
    let written = plan.to_toml();
    assert_eq!(Plan::from_toml(&written).unwrap().to_toml(), written);
}
