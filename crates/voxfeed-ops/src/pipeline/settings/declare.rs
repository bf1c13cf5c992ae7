//! One declaration gives a step its builder, its recipe, its limits and its documentation.

use std::{fmt::Debug, ops::RangeInclusive};

use itertools::Itertools;
use serde::Serialize;

use super::{AnySetting, DrawParameter, RecipeTable, Setting, SettingError};

/// The fields of a step, and how a sample draws them. [`step!`](crate::pipeline::custom::step)
/// implements this trait.
pub trait Settings: Declared + Debug + Send + Sync + 'static {
    /// The step's name in recipes and in errors.
    const NAME: &'static str;

    /// The fields as one sample has drawn them: `f64` for a `Parameter`, `[f64; 3]` for a
    /// `PerAxis`.
    type Drawn: Clone + Debug + PartialEq;

    /// The least value of each field.
    fn least(&self) -> Self::Drawn {
        self.draw(&mut |parameter| parameter.bounds()[0])
    }

    /// The greatest value of each field. Kernels that are specialised for it suit every draw.
    fn greatest(&self) -> Self::Drawn {
        self.draw(&mut |parameter| parameter.bounds()[1])
    }

    /// The values that the fields have if `source` gives each of their parameters a number.
    fn draw(&self, source: &mut DrawParameter) -> Self::Drawn;
}

/// What the pipeline needs to describe a step, and to read and write it in recipes. Only the
/// expansion of `step!` implements this trait.
pub trait Declared: Sized {
    /// The step's doc comment.
    const DOC: &'static str;

    /// The declaration of each field, in order.
    fn declarations() -> Vec<Declaration>;

    /// The value of each field, in order.
    fn fields(&self) -> Vec<&dyn AnySetting>;

    /// Takes the fields out of a recipe's table.
    ///
    /// # Errors
    ///
    /// If a required field is absent, or a value has the wrong type.
    fn read(table: &mut RecipeTable) -> Result<Self, SettingError>;
}

/// The name, documentation, range and default of a step's field.
#[derive(Debug)]
pub struct Declaration {
    pub(in crate::pipeline) name: &'static str,
    pub(in crate::pipeline) range: Option<RangeInclusive<f64>>,
    pub(in crate::pipeline) default: Option<toml::Value>,
    doc: &'static str,
    kind: String,
}

/// The documentation of an operation's parameter, as `voxfeed ops` prints it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SettingDescription {
    /// The parameter's key in a recipe.
    pub name: &'static str,
    /// What the parameter does.
    pub summary: String,
    /// The values that a recipe may give it, such as "true or false".
    pub kind: String,
    /// The least and the greatest number that is allowed.
    pub range: Option<[f64; 2]>,
    /// The default as a recipe would say it, or `unset`. There is none if the parameter is
    /// required.
    pub default: Option<String>,
}

impl Declaration {
    /// Declares the field `name` of type `T`.
    pub fn new<T: Setting>(
        name: &'static str,
        doc: &'static str,
        range: &[RangeInclusive<f64>],
        default: Option<T>,
    ) -> Self {
        let default = default.as_ref().map(T::write);
        Self { name, doc, kind: T::kind(), range: range.first().cloned(), default }
    }

    pub(in crate::pipeline) fn describe(self) -> SettingDescription {
        SettingDescription {
            name: self.name,
            summary: self.doc.split_whitespace().join(" "),
            kind: self.kind,
            range: self.range.map(|range| range.into_inner().into()),
            default: self.default.map(|value| match value.as_str() {
                // TOML has no way to say so.
                Some("None") => "unset".into(),
                _ => value.to_string(),
            }),
        }
    }
}

/// Declares a step: a struct of [`Setting`]s, each with its doc comment and the range of its
/// numbers.
///
/// The `required` fields are the arguments of `new`. Each `optional` one has a default and a method
/// that sets it. The [module](crate::pipeline::custom) has an example.
#[doc(hidden)]
#[macro_export]
macro_rules! __step {
    (
        $(#[doc = $doc:literal])+
        $visibility:vis struct $step:ident as $name:literal {
            $(required {$(
                $(#[doc = $required_doc:literal])+
                $required:ident: $required_type:ty $([$required_range:expr])?,
            )+})?
            $(optional {$(
                $(#[doc = $optional_doc:literal])+
                $optional:ident: $optional_type:ty $([$optional_range:expr])? = $default:expr,
            )+})?
        }
    ) => {
        $(#[doc = $doc])+
        #[derive(Clone, Debug)]
        #[must_use]
        $visibility struct $step {
            $($($required: $required_type,)+)?
            $($($optional: $optional_type,)+)?
        }

        #[allow(dead_code, clippy::new_without_default, reason = "not every step needs all of it")]
        impl $step {
            /// Makes the step, with defaults for its optional settings.
            ///
            $($(#[doc = concat!("- `", stringify!($required), "`:", $($required_doc),+)])+)?
            pub fn new($($($required: impl Into<$required_type>),+)?) -> Self {
                Self { $($($required: $required.into(),)+)? $($($optional: $default.into(),)+)? }
            }

            $($(
                $(#[doc = $optional_doc])+
                #[doc = concat!("The default is `", stringify!($default), "`.")]
                pub fn $optional(mut self, $optional: impl Into<$optional_type>) -> Self {
                    self.$optional = $optional.into();
                    self
                }
            )+)?
        }

        const _: () = {
            #[allow(unused_imports, reason = "a step may have no field")]
            use $crate::{
                __private::{self as private, Declaration},
                pipeline::custom::{self, Setting},
            };

            #[derive(Clone, Debug, PartialEq)]
            pub struct Drawn {
                $($($required: <$required_type as Setting>::Drawn,)+)?
                $($($optional: <$optional_type as Setting>::Drawn,)+)?
            }

            #[allow(unused_variables, reason = "a step may have no field")]
            impl custom::Settings for $step {
                const NAME: &'static str = $name;
                type Drawn = Drawn;

                fn draw(&self, source: &mut custom::DrawParameter) -> Drawn {
                    Drawn {
                        $($($required: Setting::draw(&self.$required, source),)+)?
                        $($($optional: Setting::draw(&self.$optional, source),)+)?
                    }
                }
            }

            #[allow(unused_variables, reason = "a step may have no field")]
            impl private::Declared for $step {
                const DOC: &'static str = concat!($($doc, "\n"),+);

                fn declarations() -> Vec<Declaration> {
                    vec![
                        $($(Declaration::new::<$required_type>(
                            stringify!($required),
                            concat!($($required_doc),+),
                            &[$($required_range)?],
                            None,
                        ),)+)?
                        $($(Declaration::new::<$optional_type>(
                            stringify!($optional),
                            concat!($($optional_doc),+),
                            &[$($optional_range)?],
                            Some($default.into()),
                        ),)+)?
                    ]
                }

                fn fields(&self) -> Vec<&dyn private::AnySetting> {
                    vec![$($(&self.$required,)+)? $($(&self.$optional,)+)?]
                }

                fn read(
                    table: &mut private::RecipeTable,
                ) -> ::std::result::Result<Self, private::SettingError> {
                    Ok(Self {
                        $($($required: table.required(stringify!($required))?,)+)?
                        $($($optional: table
                            .optional(stringify!($optional))?
                            .unwrap_or_else(|| $default.into()),)+)?
                    })
                }
            }
        };
    };
}
