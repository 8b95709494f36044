//! How views are declared, and how one attribute is read.

use tensorscope_graph::{Attr, Body, Constant, DType, Node};

use crate::error::{OpError, Result, ensure, unsupported};

/// Declares views. A line `method: Type = reader(arguments);` reads the attribute that has the
/// method's name with that method of [`Attribute`]. Where ONNX's name is not in snake case, it
/// follows the method's: `trans_a "transA": bool = or(false);`.
macro_rules! views {
    ($(
        $(#[$view_doc:meta])*
        $view:ident {$(
            $(#[$doc:meta])*
            $method:ident $($name:literal)?: $type:ty = $reader:ident($($argument:expr),*);
        )*}
    )*) => {$(
        $(#[$view_doc])*
        #[derive(Clone, Copy)]
        pub struct $view<'a>(&'a tensorscope_graph::Node);

        impl<'a> $view<'a> {
            pub fn of(node: &'a tensorscope_graph::Node) -> Self {
                Self(node)
            }

            $(
                $(#[$doc])*
                pub fn $method(self) -> $type {
                    let name = $crate::attrs::read::attribute_name!($method $($name)?);
                    $crate::attrs::read::Attribute::new(self.0, name).$reader($($argument),*)
                }
            )*
        }
    )*};
}

macro_rules! attribute_name {
    ($method:ident) => {
        stringify!($method)
    };
    ($method:ident $name:literal) => {
        $name
    };
}

/// Declares the values of text attributes as enums. A variant's first spelling is the current one.
macro_rules! choices {
    ($(
        $(#[$doc:meta])*
        $choice:ident { $($variant:ident = $name:literal $(| $alias:literal)*,)* }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $choice {
            $($variant,)*
        }

        impl $choice {
            /// As it is written in a node.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }

        impl $crate::attrs::read::FromAttr<'_> for $choice {
            fn from_attr(attr: &tensorscope_graph::Attr) -> Option<Self> {
                match <&str>::from_attr(attr)? {
                    $($name $(| $alias)* => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    )*};
}

pub(super) use {attribute_name, choices, views};

/// A setting that older opsets give as an attribute and newer ones as an operand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AttrOrInput<T> {
    /// The attribute's name, for a rewrite that sets or removes it.
    pub name: &'static str,
    /// The attribute's value, if the node has it.
    pub attribute: Option<T>,
    /// The operand's position among the node's inputs.
    pub position: usize,
}

/// A type that an attribute can be read as.
pub(super) trait FromAttr<'a>: Sized {
    fn from_attr(attr: &'a Attr) -> Option<Self>;
}

macro_rules! from_attr {
    ($($type:ty: $variant:ident($value:ident) => $converted:expr,)*) => {$(
        impl<'a> FromAttr<'a> for $type {
            fn from_attr(attr: &'a Attr) -> Option<Self> {
                if let Attr::$variant($value) = attr { Some($converted) } else { None }
            }
        }
    )*};
}

from_attr! {
    bool: Int(value) => *value != 0,
    i64: Int(value) => *value,
    f32: Float(value) => *value,
    &'a str: Text(value) => value,
    &'a [i64]: Ints(values) => values,
    &'a [f32]: Floats(values) => values,
    &'a [String]: Texts(values) => values,
    &'a Constant: Tensor(value) => value,
    &'a Body: Body(body) => body,
}

/// One attribute of one node, which may be absent.
#[derive(Clone, Copy)]
pub(super) struct Attribute<'a> {
    node: &'a Node,
    name: &'static str,
}

impl<'a> Attribute<'a> {
    pub fn new(node: &'a Node, name: &'static str) -> Self {
        Attribute { node, name }
    }

    pub fn optional<T: FromAttr<'a>>(self) -> Option<T> {
        T::from_attr(self.node.attrs.get(self.name)?)
    }

    pub fn required<T: FromAttr<'a>>(self) -> Result<T> {
        self.optional().ok_or(OpError::MissingAttribute(self.name))
    }

    pub fn or<T: FromAttr<'a>>(self, default: T) -> T {
        self.optional().unwrap_or(default)
    }

    pub fn or_empty<T>(self) -> &'a [T]
    where
        &'a [T]: FromAttr<'a>,
    {
        self.optional().unwrap_or_default()
    }

    /// With a default that changed from `before` to `since` in `opset`.
    pub fn or_by_opset<T: FromAttr<'a>>(self, before: T, opset: u32, since: T) -> T {
        self.or(if self.node.opset < opset { before } else { since })
    }

    pub fn or_input<T: FromAttr<'a>>(self, position: usize) -> AttrOrInput<T> {
        AttrOrInput { name: self.name, attribute: self.optional(), position }
    }

    /// A choice for which an unknown word is an error, which `refuse` makes from the word.
    pub fn known_or<T: FromAttr<'a>>(self, default: T, refuse: fn(&str) -> OpError) -> Result<T> {
        match self.optional::<&str>() {
            Some(word) => self.optional().ok_or_else(|| refuse(word)),
            None => Ok(default),
        }
    }

    /// A required count, as of heads or groups.
    pub fn positive(self) -> Result<i64> {
        self.positive_or(self.required()?)
    }

    pub fn positive_or(self, default: i64) -> Result<i64> {
        let value = self.or(default);
        ensure!(value > 0, "'{}' must be positive, but is {value}", self.name);
        Ok(value)
    }

    /// An integer for which anything below `least` means that it is not set.
    pub fn if_at_least(self, least: i64) -> Option<i64> {
        self.optional().filter(|&value| value >= least)
    }

    /// A float for which zero means that it is not set.
    pub fn if_not_zero(self) -> Option<f32> {
        self.optional().filter(|&value| value != 0.0)
    }

    /// An element type. ONNX's code for an undefined type means that it is not set.
    pub fn dtype(self) -> Result<Option<DType>> {
        match self.or(0) {
            0 => Ok(None),
            code => match DType::from_onnx_code(code) {
                None => Err(unsupported(format!("element type {code} is not known"))),
                known => Ok(known),
            },
        }
    }

    pub fn dtype_or(self, default: DType) -> Result<DType> {
        Ok(self.dtype()?.unwrap_or(default))
    }

    pub fn required_dtype(self) -> Result<DType> {
        self.dtype()?.ok_or(OpError::MissingAttribute(self.name))
    }
}
