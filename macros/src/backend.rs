//! `#[backend]`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{Ident, ItemFn};

use crate::function::{self, Naming};

pub fn register(options: TokenStream, function: &ItemFn) -> syn::Result<TokenStream> {
    let mut naming = Naming::default();
    syn::meta::parser(|option| naming.parse(&option, "name or group")).parse2(options)?;
    let signature = &function.sig;
    let (name, group) = (naming.name(signature), naming.group());

    // A hygienic name, so that it can't hide a function of the same name.
    let states = Ident::new("states", Span::mixed_site());
    let arguments = function::parameter_types(signature)?.into_iter().map(|ty| {
        quote_spanned!(ty.span()=> <#ty as ::scp_hub::__private::FromStates>::from_states(&#states)?)
    });
    let call = function::call(signature, arguments);
    let source = quote_spanned!(function::output_span(signature)=> ::scp_hub::IntoBackend::into_source(#call));

    Ok(quote! {
        ::scp_hub::__private::inventory::submit! {
            ::scp_hub::__private::BackendRegistration {
                group: #group,
                name: #name,
                make: |#states| ::std::boxed::Box::pin(async move {
                    #[allow(unused_imports)]
                    use ::scp_hub::__private::Infallible as _;
                    let _ = &#states;
                    ::core::result::Result::Ok(#source)
                }),
            }
        }
    })
}
