capacity_test(invoice_test billing ZLIB::ZLIB)
