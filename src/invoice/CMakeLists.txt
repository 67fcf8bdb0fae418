capacity_library(invoice model pricing csv_reader system OpenSSL::Crypto)
