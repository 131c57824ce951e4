run ->(_) { [200, { "content-length" => "3" }, ["ok\n"]] }
