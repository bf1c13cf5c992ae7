//! Steps that change the ids of labels and masks, or make targets of them.

mod affinities;
mod boundaries;
mod deep_supervision;
mod morphology;
mod one_hot;
mod random_binary_operator;
mod regions;
mod remove_components;
mod replace_label;

steps! {
    affinities: Affinities;
    boundaries: Boundaries;
    deep_supervision: DeepSupervision;
    morphology: Morphology;
    one_hot: OneHot;
    random_binary_operator: RandomBinaryOperator;
    regions: Regions;
    remove_components: RemoveComponents;
    replace_label: ReplaceLabel;
}
