! mpirun -np 4 ./bind_rank_fortran
program bind_rank
  use, intrinsic :: iso_c_binding, only: c_int
  implicit none
  interface
    integer(c_int) function rankbind_bind_rank(flags, device) bind(c)
      import :: c_int
      integer(c_int), value :: flags
      integer(c_int), intent(out) :: device
    end function
  end interface
  integer(c_int), parameter :: rankbind_all = 15
  integer(c_int) :: device

  if (rankbind_bind_rank(rankbind_all, device) /= 0) error stop "rankbind could not bind this rank"
  print '(a, i0)', "this rank selects device ", device
end program
