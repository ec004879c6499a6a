//! What both attributes read from a function and its options.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::spanned::Spanned;
use syn::{Error, FnArg, LitStr, ReturnType, Signature, Type};

/// The `name` and `group` options.
#[derive(Default)]
pub struct Naming {
    name: Option<LitStr>,
    group: Option<LitStr>,
}

impl Naming {
    /// Takes `option` if it is one of these two, and otherwise fails with the `known` options.
    pub fn parse(&mut self, option: &ParseNestedMeta, known: &str) -> syn::Result<()> {
        let slot = match option.path.get_ident() {
            Some(key) if key == "name" => &mut self.name,
            Some(key) if key == "group" => &mut self.group,
            _ => return Err(option.error(format!("unknown option; expected {known}"))),
        };
        set_once(slot, option.value()?.parse()?, option)
    }

    pub fn name(&self, signature: &Signature) -> LitStr {
        let of_function =
            || LitStr::new(&signature.ident.unraw().to_string(), signature.ident.span());
        self.name.clone().unwrap_or_else(of_function)
    }

    pub fn group(&self) -> TokenStream {
        self.group
            .as_ref()
            .map_or_else(|| quote!(::core::env!("CARGO_PKG_NAME")), ToTokens::to_token_stream)
    }
}

pub fn set_once<T>(slot: &mut Option<T>, value: T, option: &ParseNestedMeta) -> syn::Result<()> {
    match slot.replace(value) {
        Some(_) => Err(Error::new_spanned(&option.path, "this option is given twice")),
        None => Ok(()),
    }
}

/// Returns the parameters' types, which the registration must be able to name.
pub fn parameter_types(signature: &Signature) -> syn::Result<Vec<&Type>> {
    if let Some(generic) = signature.generics.params.first() {
        return Err(Error::new_spanned(generic, "a registered function can't be generic"));
    }
    let types = signature.inputs.iter().map(|input| match input {
        FnArg::Receiver(receiver) => {
            Err(Error::new_spanned(receiver, "a registered function takes `State<T>`, not `self`"))
        }
        FnArg::Typed(typed) => match &*typed.ty {
            Type::Reference(_) | Type::ImplTrait(_) => {
                Err(Error::new_spanned(&typed.ty, "expected an owned, concrete type"))
            }
            ty => Ok(ty),
        },
    });
    types.collect()
}

/// Where errors about the returned value should point.
pub fn output_span(signature: &Signature) -> Span {
    match &signature.output {
        ReturnType::Type(_, ty) => ty.span(),
        ReturnType::Default => signature.ident.span(),
    }
}

/// Calls the function, and returns early with its error if it returns a `Result` that holds one.
pub fn call(signature: &Signature, arguments: impl Iterator<Item = TokenStream>) -> TokenStream {
    let function = &signature.ident;
    let wait = signature.asyncness.map(|_| quote!(.await));
    quote_spanned! {output_span(signature)=>
        ::scp_hub::__private::Returned(#function(#(#arguments),*) #wait).settle()?
    }
}
